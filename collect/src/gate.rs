//! The way from the browser to tor's private SOCKS socket, open for one visit.
//!
//! Chromium can use neither a Unix socket nor a SOCKS password, so the kernel is asked who calls.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpStream, UnixStream};

use crate::acceptor::Acceptor;

const SOCKETS: &str = "/proc/net/tcp";
/// The table is read in pieces, and can skip a row while it changes.
const MOST_READS: usize = 3;

pub(crate) struct Gate(Acceptor);

impl Gate {
    /// Lets in the programs of `user` and no others.
    pub(crate) async fn open(tor: PathBuf, user: u32) -> io::Result<Self> {
        // Without the table every caller would be turned away, and every visit would fail.
        std::fs::File::open(SOCKETS)
            .map_err(|cause| io::Error::other(format!("{SOCKETS}: {cause}")))?;
        Acceptor::open(move |browser| carry(browser, tor.clone(), user)).await.map(Self)
    }

    pub(crate) fn port(&self) -> u16 {
        self.0.address.port()
    }
}

async fn carry(mut browser: TcpStream, tor: PathBuf, user: u32) -> io::Result<()> {
    let ends = [browser.peer_addr()?, browser.local_addr()?].map(as_in_table);
    let owner = tokio::task::spawn_blocking(move || (0..MOST_READS).find_map(|_| owner(&ends)));
    if owner.await? != Some(user) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    copy_bidirectional(&mut browser, &mut UnixStream::connect(tor).await?).await.map(drop)
}

/// The user of the socket with these local and remote ends.
fn owner(ends: &[String; 2]) -> Option<u32> {
    std::fs::read_to_string(SOCKETS).ok()?.lines().find_map(|row| {
        let columns: Vec<_> = row.split_whitespace().collect();
        (columns.get(1..3)? == ends).then(|| columns.get(7)?.parse().ok())?
    })
}

fn as_in_table(end: SocketAddr) -> String {
    let SocketAddr::V4(end) = end else { return String::new() };
    format!("{:08X}:{:04X}", u32::from_ne_bytes(end.ip().octets()), end.port())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::UnixListener;

    use super::*;

    #[tokio::test]
    async fn another_user_is_turned_away() {
        let scratch = tempfile::tempdir().unwrap();
        let (socket, me) = (scratch.path().join("socks"), scratch.path().metadata().unwrap().uid());
        let tor = UnixListener::bind(&socket).unwrap();
        tokio::spawn(async move { tor.accept().await.unwrap().0.write_all(b"tor").await });
        for (user, expected) in [(me + 1, ""), (me, "tor")] {
            let gate = Gate::open(socket.clone(), user).await.unwrap();
            let (mut caller, mut answer) =
                (TcpStream::connect(gate.0.address).await.unwrap(), String::new());
            caller.read_to_string(&mut answer).await.unwrap();
            assert_eq!(answer, expected);
        }
    }
}
