//! Giving up on a step that takes too long.

use std::io;
use std::time::Duration;

/// How long a step of opening or closing a connection may take.
pub const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
#[error("{step}: {source}")]
struct StepError {
    step: &'static str,
    source: io::Error,
}

/// Gives up on `work` after [`PATIENCE`]. Any error names the `step`.
pub async fn promptly<T>(
    step: &'static str,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let outcome = tokio::time::timeout(PATIENCE, work).await;
    let outcome = outcome.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
    outcome.map_err(|source| io::Error::new(source.kind(), StepError { step, source }))
}
