//! Any delta is refused or stays within the limit, and a made one gives back its bundle.

#![no_main]

use mockingbird_fuzz::BUNDLE;
use mockingbird_schema::{LARGEST_BUNDLE, delta};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let old = BUNDLE.bytes();
    let Ok(new) = delta::apply(old, bytes) else { return };
    assert!(new.len() <= LARGEST_BUNDLE);
    if new.len() < 1 << 16 {
        assert!(delta::apply(old, &delta::make(old, &new).unwrap()).unwrap() == new);
    }
});
