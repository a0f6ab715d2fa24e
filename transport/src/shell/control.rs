//! The control socket, on which a browser or a script announces visits.
//!
//! Each [`Request`] is answered with `ok` or `error CAUSE`.
//! A connection has one visit at a time, which ends with it at the latest.

use std::convert::Infallible;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::visits::{Kind, Ticket, Visits};
use super::{Parent, serve};
use crate::Request;

/// The longest request or answer, with its newline.
pub(super) const LONGEST_LINE: u64 = 8 << 10;

/// The socket's file is removed with it.
pub(super) struct Control {
    listener: UnixListener,
    path: PathBuf,
    owner: u32,
}

impl Control {
    pub(super) fn bind(path: &Path) -> io::Result<Self> {
        let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
        let refused = |cause: io::Error| cause.kind() == io::ErrorKind::ConnectionRefused;
        // Only what a killed transport left is replaced.
        if is_socket && std::os::unix::net::UnixStream::connect(path).is_err_and(refused) {
            fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(Self { listener, path: path.into(), owner: fs::metadata(path)?.uid() })
    }

    pub(super) async fn serve(&self, visits: &Arc<Visits>, parent: &Parent) -> Infallible {
        let handle = |(connection, _): (UnixStream, _)| {
            // The file's mode was set a moment after it appeared, and some systems ignore it.
            let is_owner = connection.peer_cred().is_ok_and(|peer| peer.uid() == self.owner);
            let visits = visits.clone();
            async move {
                if is_owner {
                    converse(connection, &visits).await;
                }
            }
        };
        serve(async || self.listener.accept().await, handle, parent).await
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn converse(connection: UnixStream, visits: &Visits) {
    let (mut connection, mut visiting) = (BufReader::new(connection), None);
    loop {
        let mut line = Vec::new();
        let Ok(length @ 1..) =
            (&mut connection).take(LONGEST_LINE).read_until(b'\n', &mut line).await
        else {
            break;
        };
        if length as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
            let _ = connection.write_all(b"error a request has at most 8192 bytes\n").await;
            break;
        }
        let answer = match obey(&line, visits).await {
            Ok(began) => {
                // After the new visit has begun, so that the link cannot stop between the two.
                if let Some(ticket) = std::mem::replace(&mut visiting, began) {
                    visits.end(ticket).await;
                }
                "ok\n".to_owned()
            }
            Err(cause) => format!("error {}\n", cause.to_string().replace('\n', " ")),
        };
        if connection.write_all(answer.as_bytes()).await.is_err() {
            break;
        }
    }
    if let Some(ticket) = visiting {
        visits.end(ticket).await;
    }
}

/// Gives the visit that the request began. An error never repeats the request.
async fn obey(line: &[u8], visits: &Visits) -> io::Result<Option<Ticket>> {
    let line = str::from_utf8(line).map_err(io::Error::other)?;
    let (kind, site) = match line.parse().map_err(io::Error::other)? {
        Request::Visit(site) => (Kind::Page, site),
        Request::Download(site) => (Kind::Download, site),
        Request::End => return Ok(None),
    };
    visits.begin(kind, site).await.map(Some)
}
