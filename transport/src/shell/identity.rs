//! A bridge's key and secret, and the Bridge line that they make.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mockingbird_client::Trust;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::{Parent, StateFolder};
use crate::greeting::Secret;
use crate::line::Credentials;
use crate::managed::NAME;
use crate::wire::tls;
use crate::{SetupError, Severity};

const KEY_FILE: &str = "mockingbird-bridge.pem";
const SECRET_FILE: &str = "mockingbird-bridge-secret";
const LINE_FILE: &str = "mockingbird-bridge-line.txt";
/// Tor keeps it in its data folder, which holds the state folder.
const FINGERPRINT_FILE: &str = "../fingerprint";
/// On its first start, tor makes its keys only after it has started the transport.
const KEYS_TAKE: Duration = Duration::from_secs(10);

pub(super) struct Identity {
    pub(super) acceptor: TlsAcceptor,
    pub(super) credentials: Credentials,
    address: SocketAddr,
    state: Arc<StateFolder>,
}

impl Identity {
    /// Reads or makes the key and the secret, and writes the line as far as it is known.
    pub(super) fn load(
        state: &Arc<StateFolder>,
        address: SocketAddr,
        trust: Option<Trust>,
        parent: &Parent,
    ) -> Result<Self, SetupError> {
        let (acceptor, pin) =
            tls::acceptor(&state.path.join(KEY_FILE)).map_err(state.blame(KEY_FILE))?;
        let secret = match state.read(SECRET_FILE).map_err(state.blame(SECRET_FILE))? {
            Some(text) => text.parse().map_err(state.blame(SECRET_FILE))?,
            None => {
                let secret = Secret(rand::random());
                state.write(SECRET_FILE, secret).map_err(state.blame(SECRET_FILE))?;
                secret
            }
        };
        let mut credentials = Credentials { pin, secret, trust };
        if !credentials.fit_in_a_line() {
            credentials.trust = None;
            let advice =
                "A Bridge line holds five authorities at most, so clients need --trust FILE";
            parent.log(Severity::Warning, advice);
        }
        let identity = Self { acceptor, credentials, address, state: state.clone() };
        state.write(LINE_FILE, identity.line()).map_err(state.blame(LINE_FILE))?;
        Ok(identity)
    }

    /// Puts the line in its file and in tor's log, once tor's fingerprint is there to go in it.
    pub(super) async fn publish_line(&self, parent: &Parent) {
        let wait = async {
            while self.fingerprint().is_none() {
                sleep(Duration::from_millis(100)).await;
            }
        };
        if timeout(KEYS_TAKE, wait).await.is_err() {
            let advice = "Found no fingerprint of tor's. Arti needs it after the line's address";
            parent.log(Severity::Notice, advice);
        }
        let (line, state) = (self.line(), self.state.clone());
        let written = spawn_blocking(move || state.write(LINE_FILE, line)).await;
        if let Ok(Err(cause)) = written {
            parent.log(Severity::Warning, self.state.blame(LINE_FILE)(cause));
        }
        parent.log(Severity::Notice, format_args!("Clients need this line: {}", self.line()));
    }

    fn line(&self) -> String {
        // A bridge that listens on every address cannot know which one its users reach.
        let address = match self.address.ip().is_unspecified() {
            true => format!("<ADDRESS>:{}", self.address.port()),
            false => self.address.to_string(),
        };
        let start = ["Bridge".into(), NAME.into(), address].into_iter().chain(self.fingerprint());
        start.chain(self.credentials.words()).collect::<Vec<_>>().join(" ")
    }

    /// The file has the nickname, a space, and 40 hex digits.
    fn fingerprint(&self) -> Option<String> {
        let text = self.state.read(FINGERPRINT_FILE).ok()??;
        let digest: [u8; 20] = hex::FromHex::from_hex(text.split_once(' ')?.1).ok()?;
        Some(hex::encode_upper(digest))
    }
}
