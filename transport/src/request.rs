//! A request on the control socket: a line of `visit`, `end` or `status`.

use std::fmt;
use std::str::FromStr;

/// What a program of tor's user asks of a running transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// A visit begins, and ends this connection's visit before it.
    Visit,
    /// The visit is over, if there is one.
    End,
    /// The answer is a [`Status`](crate::Status), as JSON.
    Status,
}

/// A line is no request. The error never repeats the line, which may name a site.
#[derive(Debug, thiserror::Error)]
#[error("a request is `visit`, `end` or `status`, with nothing after it")]
#[non_exhaustive]
pub struct RequestError;

impl FromStr for Request {
    type Err = RequestError;

    fn from_str(line: &str) -> Result<Self, RequestError> {
        let mut all = [Self::Visit, Self::End, Self::Status].into_iter();
        all.find(|request| request.to_string() == line.trim()).ok_or(RequestError)
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Visit => "visit",
            Self::End => "end",
            Self::Status => "status",
        })
    }
}
