//! The server's side of the SOCKS5 request by which tor names a bridge or a relay (RFC 1928 and
//! 1929; pt-spec section 3.5).

use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const VERSION: u8 = 5;
const NO_LOGIN: u8 = 0;
const LOGIN: u8 = 2;
const NO_METHOD: u8 = 0xff;
const LOGIN_VERSION: u8 = 1;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const IPV6: u8 = 4;

/// Where tor wants to go.
pub struct Request {
    /// The bridge or relay.
    pub target: SocketAddr,
    /// The user name and the password, joined. For a bridge they are its line's `key=value` pairs.
    pub arguments: Vec<u8>,
}

/// The answer to a [`Request`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The stream follows.
    Connected = 0,
    /// Any failure.
    Failed = 1,
    /// It did not ask to connect.
    UnknownCommand = 7,
    /// It gave a name in place of an IP address.
    UnknownAddressType = 8,
}

/// Reads a request, which the caller must then [`reply`] to.
pub async fn read_request(tor: &mut TcpStream) -> io::Result<Request> {
    expect(tor, VERSION).await?;
    let offered = counted(tor).await?;
    let method = [LOGIN, NO_LOGIN].into_iter().find(|method| offered.contains(method));
    tor.write_all(&[VERSION, method.unwrap_or(NO_METHOD)]).await?;
    let arguments = match method {
        Some(LOGIN) => read_arguments(tor).await?,
        Some(_) => Vec::new(),
        None => return Err(io::Error::other("it offers no usable way to log in")),
    };
    expect(tor, VERSION).await?;
    let host: IpAddr = match exactly(tor).await? {
        [CONNECT, _, IPV4] => exactly::<4>(tor).await?.into(),
        [CONNECT, _, IPV6] => exactly::<16>(tor).await?.into(),
        // Looking a name up would tell the resolver which bridge this is.
        [CONNECT, ..] => {
            reply(tor, Reply::UnknownAddressType).await?;
            return Err(io::Error::other("a bridge must be given by its IP address"));
        }
        _ => {
            reply(tor, Reply::UnknownCommand).await?;
            return Err(io::Error::other("the only command is CONNECT"));
        }
    };
    Ok(Request { target: (host, tor.read_u16().await?).into(), arguments })
}

/// Answers a request.
pub async fn reply(tor: &mut TcpStream, reply: Reply) -> io::Result<()> {
    tor.write_all(&[VERSION, reply as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]).await
}

/// They fill the user name and spill into the password, which is a lone NUL if they do not.
async fn read_arguments(tor: &mut TcpStream) -> io::Result<Vec<u8>> {
    // Tor offers a login whenever it has one for a proxy, and hangs up if it has no arguments.
    let no_login =
        |cause| io::Error::other(format!("{cause}; does the Bridge line have its pin and secret?"));
    expect(tor, LOGIN_VERSION).await.map_err(no_login)?;
    let (user, password) = (counted(tor).await?, counted(tor).await?);
    tor.write_all(&[LOGIN_VERSION, 0]).await?;
    Ok(if password == [0] { user } else { [user, password].concat() })
}

async fn expect(tor: &mut TcpStream, version: u8) -> io::Result<()> {
    let matches = tor.read_u8().await? == version;
    matches.then_some(()).ok_or_else(|| io::Error::other("it is not SOCKS5"))
}

async fn exactly<const N: usize>(tor: &mut TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    tor.read_exact(&mut bytes).await.map(|_| bytes)
}

async fn counted(tor: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; tor.read_u8().await?.into()];
    tor.read_exact(&mut bytes).await.map(|_| bytes)
}
