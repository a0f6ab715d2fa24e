//! The accept loop.

use std::io;
use std::time::Duration;

/// Out of descriptors, accepting fails at once and again.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

/// Gives `each` every connection or error that comes of calling `accept`, for ever.
pub async fn accept_each<C, Accepted: Future<Output = io::Result<C>>>(
    accept: impl Fn() -> Accepted,
    mut each: impl FnMut(io::Result<C>),
) -> ! {
    loop {
        let accepted = accept().await;
        let failed = accepted.is_err();
        each(accepted);
        if failed {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
    }
}
