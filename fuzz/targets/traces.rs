//! Any file is refused or gives visits in order of time, which read back the same as text.

#![no_main]

use mockingbird_traces::{read_archive, write_text};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let visits = match read_archive("7-0", bytes) {
        Ok(visits) => visits,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    for visit in visits.iter().filter(|visit| (1..10_000).contains(&visit.trace.len())) {
        assert!(visit.trace.is_sorted_by_key(|cell| cell.time()));
        let mut text = Vec::new();
        write_text(&mut text, &visit.trace).unwrap();
        assert_eq!(read_archive("7-0", &text).unwrap()[0].trace, visit.trace);
    }
});
