//! What the tests share.

pub(crate) mod authority;
pub(crate) mod ends;
pub(crate) mod link;
pub(crate) mod mock;
pub(crate) mod pair;
pub(crate) mod sandbox;
pub(crate) mod tcp;

use std::fmt::Display;
use std::time::{Duration, Instant, SystemTime};

use mockingbird_schema::UnixTime;

pub(crate) const DAY: Duration = Duration::from_hours(24);

#[expect(clippy::disallowed_methods, reason = "the command under test reads the real clock")]
pub(crate) fn now() -> UnixTime {
    SystemTime::now().into()
}

/// Waits for another process to bring `condition` about.
#[track_caller]
pub(crate) fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(90), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

#[track_caller]
pub(crate) fn assert_says(text: impl Display, expected: &str) {
    let text = text.to_string();
    assert!(text.contains(expected), "expected {expected:?} in {text:?}");
}
