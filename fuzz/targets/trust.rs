//! A trust file that parses has a threshold that can be met, and reads back the same.

#![no_main]

use mockingbird_schema::Trust;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(trust) = text.parse::<Trust>() else { return };
    assert!((1..=trust.authorities().len()).contains(&trust.threshold()));
    assert_eq!(trust.to_string().parse::<Trust>().ok(), Some(trust));
});
