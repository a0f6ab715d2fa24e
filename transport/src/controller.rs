//! The other end of the control socket.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use mockingbird_plumbing::PATIENCE;

use crate::control::LONGEST_LINE;
use crate::{Request, Status};

/// A connection to a running transport. It has one visit at a time, which ends when it is dropped.
#[derive(Debug)]
pub struct Controller(BufReader<UnixStream>);

/// Why a request to the transport failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// No transport of this user's listens there.
    #[error("cannot open the transport's control socket {0}: {1}")]
    Unreachable(PathBuf, #[source] io::Error),
    /// The transport has exited, or does not answer.
    #[error("the transport did not answer: {0}")]
    Lost(#[from] io::Error),
    /// The transport says why not.
    #[error("the transport refused: {0}")]
    Refused(String),
}

impl Controller {
    /// Opens the control socket at `path`.
    pub fn connect(path: &Path) -> Result<Self, ControlError> {
        let socket = UnixStream::connect(path)
            .map_err(|cause| ControlError::Unreachable(path.into(), cause))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(socket)))
    }

    /// Says that a page starts, and that any before it is over.
    pub fn begin_visit(&mut self) -> Result<(), ControlError> {
        self.ask(Request::Visit).map(drop)
    }

    /// Says that the page is over.
    pub fn end_visit(&mut self) -> Result<(), ControlError> {
        self.ask(Request::End).map(drop)
    }

    /// What the transport says of itself.
    pub fn status(&mut self) -> Result<Status, ControlError> {
        Ok(serde_json::from_str(&self.ask(Request::Status)?).map_err(io::Error::from)?)
    }

    fn ask(&mut self, request: Request) -> Result<String, ControlError> {
        self.0.get_mut().write_all(format!("{request}\n").as_bytes())?;
        let mut answer = String::new();
        self.0.by_ref().take(LONGEST_LINE).read_line(&mut answer).map_err(|cause| {
            // That is how Unix reports the end of a socket's timeout.
            let timed_out = cause.kind() == io::ErrorKind::WouldBlock;
            if timed_out { io::ErrorKind::TimedOut.into() } else { cause }
        })?;
        match answer.trim_end().strip_prefix("error ") {
            Some(cause) => Err(ControlError::Refused(cause.into())),
            None if answer.is_empty() => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
            None => Ok(answer),
        }
    }
}
