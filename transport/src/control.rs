//! The control socket, on which a script announces visits or asks for the status.
//!
//! Each [`Request`] is answered with a line: `ok`, the status, or `error CAUSE`.
//! A connection has one visit at a time, which ends with it at the latest.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mockingbird_client::VisitGuard;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::process::{Parent, StateFolder, launch_error, serve};
use crate::{Request, SetupError, Status};

/// The control socket's name in tor's `pt_state` folder.
pub const CONTROL_SOCKET: &str = "mockingbird.sock";

/// The longest request or answer, with its newline.
pub(crate) const LONGEST_LINE: u64 = 8 << 10;

/// The end that the socket speaks for.
pub(crate) trait Controlled: Send + Sync + 'static {
    fn status(&self) -> Status;

    /// The visit lasts until it is dropped.
    fn begin_visit(&self) -> io::Result<VisitGuard> {
        Err(io::Error::other("this is a bridge, and only a client has visits"))
    }
}

/// The socket's file is removed with it.
pub(crate) struct Control {
    listener: UnixListener,
    path: PathBuf,
    owner: u32,
}

impl Control {
    pub(crate) fn open(path: Option<PathBuf>, state: &StateFolder) -> Result<Self, SetupError> {
        let path = path.unwrap_or_else(|| state.path.join(CONTROL_SOCKET));
        let what = format!("the control socket {} (see --control)", path.display());
        Self::bind(&path).map_err(launch_error(what))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn bind(path: &Path) -> io::Result<Self> {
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

    pub(crate) async fn serve(&self, end: &Arc<impl Controlled>, parent: &Parent) -> ! {
        let handle = |(connection, _): (UnixStream, _)| {
            // The file's mode was set a moment after it appeared, and some systems ignore it.
            let is_owner =
                connection.peer_cred().is_ok_and(|peer| [self.owner, 0].contains(&peer.uid()));
            let end = end.clone();
            async move {
                if is_owner {
                    converse(connection, &*end).await;
                }
            }
        };
        serve(|| self.listener.accept(), handle, parent).await
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn converse(connection: UnixStream, end: &impl Controlled) {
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
        let answer =
            obey(&line, end, &mut visiting).unwrap_or_else(|cause| format!("error {cause}"));
        if connection.write_all(format!("{answer}\n").as_bytes()).await.is_err() {
            break;
        }
    }
}

/// An error never repeats the request.
fn obey(
    line: &[u8],
    end: &impl Controlled,
    visiting: &mut Option<VisitGuard>,
) -> io::Result<String> {
    match String::from_utf8_lossy(line).parse().map_err(io::Error::other)? {
        Request::Visit => *visiting = Some(end.begin_visit()?),
        Request::End => *visiting = None,
        Request::Status => return Ok(serde_json::to_string(&end.status())?),
    }
    Ok("ok".into())
}
