//! A request that parses is one line, and reads back the same.

#![no_main]

use mockingbird_transport::Request;

libfuzzer_sys::fuzz_target!(|line: &str| {
    let Ok(request) = line.parse::<Request>() else { return };
    let written = request.to_string();
    assert!(!written.contains('\n'));
    assert_eq!(written.parse::<Request>().ok(), Some(request));
});
