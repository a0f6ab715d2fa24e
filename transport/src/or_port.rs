//! Connecting to the bridge's tor, by ext-orport-spec where it has an extended ORPort.

use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::path::Path;

use aws_lc_rs::hmac;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::managed::{NAME, OrPort};
use crate::process::socket_to_tor;

const SAFE_COOKIE: u8 = 1;
const COOKIE_HEADER: &[u8; 32] = b"! Extended ORPort Auth Cookie !\n";
const FROM_TOR: &[u8] = b"ExtORPort authentication server-to-client hash";
const TO_TOR: &[u8] = b"ExtORPort authentication client-to-server hash";

const DONE: u16 = 0x0000;
const USERADDR: u16 = 0x0001;
const TRANSPORT: u16 = 0x0002;
const OKAY: u16 = 0x1000;
const DENY: u16 = 0x1001;

/// Opens a connection for the stream of the user at `user`.
pub(crate) async fn connect(or_port: &OrPort, user: SocketAddr) -> io::Result<TcpStream> {
    let mut tor = socket_to_tor(or_port.address)?.connect(or_port.address).await?;
    tor.set_nodelay(true)?;
    if let Some(cookie) = &or_port.cookie {
        // Read each time: tor may write it only after it has started the transport.
        authenticate(&mut tor, &read_cookie(cookie)?).await?;
        introduce(&mut tor, user).await?;
    }
    Ok(tor)
}

fn read_cookie(path: &Path) -> io::Result<hmac::Key> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(65).read_to_end(&mut bytes));
    let failure =
        |cause: &dyn std::fmt::Display| io::Error::other(format!("{}: {cause}", path.display()));
    read.map_err(|cause| failure(&cause))?;
    let cookie = bytes.strip_prefix(COOKIE_HEADER).filter(|cookie| cookie.len() == 32);
    Ok(hmac::Key::new(hmac::HMAC_SHA256, cookie.ok_or_else(|| failure(&"not tor's cookie file"))?))
}

async fn authenticate(tor: &mut TcpStream, cookie: &hmac::Key) -> io::Result<()> {
    let mut offered = false;
    while let kind @ 1.. = tor.read_u8().await? {
        offered |= kind == SAFE_COOKIE;
    }
    if !offered {
        tor.write_u8(0).await?;
        return Err(io::Error::other("it does not offer SAFE_COOKIE"));
    }
    let own_nonce: [u8; 32] = rand::random();
    tor.write_all(&[&[SAFE_COOKIE][..], &own_nonce].concat()).await?;
    let [mut proof, mut tors_nonce] = [[0; 32]; 2];
    tor.read_exact(&mut proof).await?;
    tor.read_exact(&mut tors_nonce).await?;
    let signed = |direction: &[u8]| [direction, &own_nonce, &tors_nonce].concat();
    hmac::verify(cookie, &signed(FROM_TOR), &proof)
        .map_err(|_| io::Error::other("it does not know the cookie"))?;
    tor.write_all(hmac::sign(cookie, &signed(TO_TOR)).as_ref()).await?;
    let accepted = tor.read_u8().await? == 1;
    accepted.then_some(()).ok_or_else(|| io::Error::other("it refused the cookie"))
}

async fn introduce(tor: &mut TcpStream, user: SocketAddr) -> io::Result<()> {
    // Without a scope or a mapped address, which are not among the spec's two forms.
    let user = SocketAddr::new(user.ip().to_canonical(), user.port()).to_string();
    let commands =
        [(USERADDR, user.as_str()), (TRANSPORT, NAME), (DONE, "")].map(|(code, body)| {
            [&code.to_be_bytes(), &(body.len() as u16).to_be_bytes(), body.as_bytes()].concat()
        });
    tor.write_all(&commands.concat()).await?;
    loop {
        let (code, length) = (tor.read_u16().await?, tor.read_u16().await?);
        tor.read_exact(&mut vec![0; length.into()]).await?;
        match code {
            OKAY => return Ok(()),
            DENY => return Err(io::Error::other("it denied this user")),
            _ => {}
        }
    }
}
