//! What tor and a managed transport tell each other: the environment, and lines on stdout.
//!
//! Section numbers are those of pt-spec version 1.

use std::collections::HashMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use mockingbird_client::BridgeLine;

pub(crate) const NAME: &str = BridgeLine::TRANSPORT;

/// The variables that tor sets (section 3.2).
#[derive(Clone, Debug)]
pub struct Environment(HashMap<String, String>);

/// Why the transport did not start.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// It was run by hand.
    #[error("tor did not start this: TOR_PT_MANAGED_TRANSPORT_VER is not set")]
    Unmanaged,
    /// The parent does not speak version 1.
    #[error("the parent does not speak version 1 of the pluggable transport protocol")]
    Version,
    /// A variable is missing or malformed.
    #[error("{0}")]
    Environment(String),
    /// The upstream proxy cannot be used. Going round it would betray the user.
    #[error("the upstream proxy must be socks5://[USER:PASSWORD@]ADDRESS:PORT")]
    Proxy,
    /// The parent asked only for other transports.
    #[error("the parent did not ask for a transport named {NAME}")]
    NotAskedFor,
    /// A file, a port or an option is at fault.
    #[error("{0}")]
    Launch(String),
}

/// Which end tor asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The end beside a user's tor.
    Client,
    /// The end beside a bridge's tor.
    Bridge,
}

/// How the client reaches a bridge.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Outbound {
    pub(crate) proxy: Option<Proxy>,
    /// The addresses to connect from, at most one of each family.
    pub(crate) sources: Vec<IpAddr>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    pub(crate) login: Option<(String, String)>,
}

/// Where the bridge's tor takes connections.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct OrPort {
    pub(crate) address: SocketAddr,
    /// Set for the extended ORPort.
    pub(crate) cookie: Option<PathBuf>,
}

impl Environment {
    /// From all of a process's variables. An empty one counts as unset.
    pub fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        Self(variables.into_iter().filter(|(_, value)| !value.is_empty()).collect())
    }

    /// Whether tor, or another parent that speaks pt-spec, started the process.
    pub fn is_managed(&self) -> bool {
        self.get("MANAGED_TRANSPORT_VER").is_some()
    }

    /// Whether a closed stdin means that the process must exit.
    pub fn exits_on_stdin_close(&self) -> bool {
        self.get("EXIT_ON_STDIN_CLOSE") == Some("1")
    }

    pub(crate) fn check_version(&self) -> Result<(), SetupError> {
        let versions = self.get("MANAGED_TRANSPORT_VER").ok_or(SetupError::Unmanaged)?;
        versions.split(',').any(|version| version == "1").then_some(()).ok_or(SetupError::Version)
    }

    /// The role, and whether this transport is among those asked for.
    pub(crate) fn role(&self) -> Result<(Role, bool), SetupError> {
        let asked = |names: &str| names.split(',').any(|name| name == NAME || name == "*");
        match (self.get("CLIENT_TRANSPORTS"), self.get("SERVER_TRANSPORTS")) {
            (Some(names), None) => Ok((Role::Client, asked(names))),
            (None, Some(names)) => Ok((Role::Bridge, asked(names))),
            _ => Err(SetupError::Environment(
                "set one of TOR_PT_CLIENT_TRANSPORTS and TOR_PT_SERVER_TRANSPORTS".into(),
            )),
        }
    }

    pub(crate) fn state(&self) -> Result<PathBuf, SetupError> {
        self.required("STATE_LOCATION")
    }

    pub(crate) fn outbound(&self) -> Result<Outbound, SetupError> {
        let sources = ["OUTBOUND_BIND_ADDRESS_V4", "OUTBOUND_BIND_ADDRESS_V6"].into_iter();
        let sources = sources.filter_map(|name| {
            Some(self.get(name)?.trim_matches(['[', ']']).parse().map_err(|_| malformed(name)))
        });
        let proxy = self.get("PROXY").map(|uri| parse_proxy(uri).ok_or(SetupError::Proxy));
        Ok(Outbound { proxy: proxy.transpose()?, sources: sources.collect::<Result<_, _>>()? })
    }

    /// Any free port, if tor names none. It then asks for the same one at later starts.
    pub(crate) fn listen_address(&self) -> Result<SocketAddr, SetupError> {
        let mut pairs = self.get("SERVER_BINDADDR").unwrap_or_default().split(',');
        match pairs.find_map(|pair| pair.strip_prefix(NAME)?.strip_prefix('-')) {
            Some(address) => address.parse().map_err(|_| malformed("SERVER_BINDADDR")),
            None => Ok((Ipv4Addr::UNSPECIFIED, 0).into()),
        }
    }

    pub(crate) fn or_port(&self) -> Result<OrPort, SetupError> {
        Ok(match self.get("EXTENDED_SERVER_PORT") {
            Some(_) => OrPort {
                address: self.required("EXTENDED_SERVER_PORT")?,
                cookie: Some(self.required("AUTH_COOKIE_FILE")?),
            },
            None => OrPort { address: self.required("ORPORT")?, cookie: None },
        })
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&format!("TOR_PT_{name}")).map(String::as_str)
    }

    fn required<T: FromStr>(&self, name: &str) -> Result<T, SetupError> {
        let missing = || SetupError::Environment(format!("TOR_PT_{name} is not set"));
        self.get(name).ok_or_else(missing)?.parse().map_err(|_| malformed(name))
    }
}

fn malformed(name: &str) -> SetupError {
    SetupError::Environment(format!("TOR_PT_{name} does not hold a usable address"))
}

/// Tor writes the login as it is, without escapes.
fn parse_proxy(uri: &str) -> Option<Proxy> {
    let rest = uri.strip_prefix("socks5://")?;
    let Some((login, address)) = rest.rsplit_once('@') else {
        return Some(Proxy { address: rest.parse().ok()?, login: None });
    };
    let (user, password) = login.split_once(':')?;
    Some(Proxy { address: address.parse().ok()?, login: Some((user.into(), password.into())) })
}

/// One line for the parent (section 3.3), which it displays as, without the newline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(String);

/// How much a log message matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    /// Tor leaves it out of its log by default.
    Info,
    /// Worth knowing.
    Notice,
    /// Needs the user's attention.
    Warning,
}

impl Message {
    /// A line for tor's log.
    pub(crate) fn log(severity: Severity, text: impl fmt::Display) -> Self {
        let severity = match severity {
            Severity::Info => "info",
            Severity::Notice => "notice",
            Severity::Warning => "warning",
        };
        let text = text.to_string().replace('\\', r"\\").replace('"', r#"\""#);
        Self::new(format!("LOG SEVERITY={severity} MESSAGE=\"{text}\""))
    }

    pub(crate) fn version() -> Self {
        Self::new("VERSION 1".into())
    }

    pub(crate) fn proxy_done() -> Self {
        Self::new("PROXY DONE".into())
    }

    pub(crate) fn client_listens(address: SocketAddr) -> Self {
        Self::new(format!("CMETHOD {NAME} socks5 {address}"))
    }

    pub(crate) fn bridge_listens(address: SocketAddr, words: &[String]) -> Self {
        Self::new(format!("SMETHOD {NAME} {address} ARGS:{}", words.join(",")))
    }

    pub(crate) fn done(role: Role) -> Self {
        Self::new(format!("{}S DONE", method(role)))
    }

    /// The lines that report `error`. The role is unknown until the environment has been read.
    pub(crate) fn failure(error: &SetupError, role: Option<Role>) -> Vec<Self> {
        match (error, role) {
            (SetupError::Unmanaged, _) => vec![],
            (SetupError::Version, _) => vec![Self::new("VERSION-ERROR no-version".into())],
            (SetupError::Proxy, _) => vec![Self::new(format!("PROXY-ERROR {error}"))],
            (SetupError::NotAskedFor, Some(role)) => vec![Self::done(role)],
            (SetupError::Launch(_), Some(role)) => {
                vec![Self::new(format!("{}-ERROR {NAME} {error}", method(role))), Self::done(role)]
            }
            // Tor drops the text of an ENV-ERROR that follows VERSION.
            _ => vec![Self::log(Severity::Warning, error), Self::new(format!("ENV-ERROR {error}"))],
        }
    }

    /// A line is ASCII, and text from a mirror or a path must not start another.
    fn new(line: String) -> Self {
        let plain = |c: char| match c {
            ' '..='~' => c,
            _ if c.is_whitespace() => ' ',
            _ => '?',
        };
        Self(line.chars().map(plain).collect())
    }
}

fn method(role: Role) -> &'static str {
    if role == Role::Client { "CMETHOD" } else { "SMETHOD" }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Environment {
        Environment::new([(format!("TOR_PT_{name}"), value.to_owned())])
    }

    #[test]
    fn the_address_to_listen_on_is_this_transports() {
        let listed = "mockingbird2-1.2.3.4:1,mockingbird-[::1]:443";
        let address = with("SERVER_BINDADDR", listed).listen_address();
        assert_eq!(address.unwrap().to_string(), "[::1]:443");
        assert!(with("SERVER_BINDADDR", "mockingbird-host:1").listen_address().is_err());
    }

    #[test]
    fn a_proxy_is_used_or_refused() {
        let proxy =
            with("PROXY", "socks5://me:p@ss@10.0.0.1:1080").outbound().unwrap().proxy.unwrap();
        assert_eq!(proxy.login, Some(("me".into(), "p@ss".into())));
        assert_eq!(with("PROXY", "http://10.0.0.1:80").outbound(), Err(SetupError::Proxy));
    }

    #[test]
    fn a_log_message_stays_one_quoted_line() {
        assert_eq!(
            Message::log(Severity::Warning, "a \"b\"\\\nCMETHODS DONE é").to_string(),
            r#"LOG SEVERITY=warning MESSAGE="a \"b\"\\ CMETHODS DONE ?""#
        );
    }
}
