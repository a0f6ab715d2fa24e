//! The other end of the control socket.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use super::control::LONGEST_LINE;
use crate::{PATIENCE, Request};

/// Tells a running client transport of visits, one at a time. Dropping it ends the visit.
#[derive(Debug)]
pub struct Announcer(BufReader<UnixStream>);

/// Why a visit was not announced.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AnnounceError {
    /// No transport of this user's listens there.
    #[error("cannot open the transport's control socket {0}: {1}")]
    Unreachable(PathBuf, io::Error),
    /// The transport has exited, or does not answer.
    #[error("the transport did not answer: {0}")]
    Lost(#[from] io::Error),
    /// The transport says why not.
    #[error("the transport refused the visit: {0}")]
    Refused(String),
}

impl Announcer {
    /// Opens the control socket at `path`.
    pub fn connect(path: &Path) -> Result<Self, AnnounceError> {
        let socket = UnixStream::connect(path)
            .map_err(|cause| AnnounceError::Unreachable(path.into(), cause))?;
        socket.set_read_timeout(Some(PATIENCE.into()))?;
        Ok(Self(BufReader::new(socket)))
    }

    /// Sends `request`, and waits until the transport has acted on it.
    pub fn announce(&mut self, request: &Request) -> Result<(), AnnounceError> {
        self.0.get_mut().write_all(format!("{request}\n").as_bytes())?;
        let mut answer = String::new();
        self.0.by_ref().take(LONGEST_LINE).read_line(&mut answer).map_err(|cause| {
            // That is how Unix reports the end of a socket's timeout.
            let timed_out = cause.kind() == io::ErrorKind::WouldBlock;
            if timed_out { io::ErrorKind::TimedOut.into() } else { cause }
        })?;
        match answer.trim_end() {
            "ok" => Ok(()),
            "" => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
            other => Err(AnnounceError::Refused(other.trim_start_matches("error ").into())),
        }
    }
}
