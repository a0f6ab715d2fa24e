//! Deltas between bundles: a zstd frame with the older bundle as its prefix.

use std::io::{self, Read, Write};

use crate::LARGEST_BUNDLE;

/// A window that spans the largest bundle and the largest prefix.
const WINDOW_LOG: u32 = LARGEST_BUNDLE.ilog2() + 1;
const LEVEL: i32 = 12;

/// The delta that turns the bundle `old` into the bundle `new`.
pub fn make(old: &[u8], new: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::with_ref_prefix(Vec::new(), LEVEL, old)?;
    encoder.set_pledged_src_size(Some(new.len() as u64))?;
    encoder.window_log(WINDOW_LOG)?;
    encoder.long_distance_matching(true)?;
    encoder.include_checksum(true)?;
    encoder.write_all(new)?;
    encoder.finish()
}

/// Applies `delta` to the bundle `old`. The result is as untrusted as any download.
pub fn apply(old: &[u8], delta: &[u8]) -> io::Result<Vec<u8>> {
    let mut decoder = zstd::Decoder::with_ref_prefix(delta, old)?;
    decoder.window_log_max(WINDOW_LOG)?;
    let mut new = Vec::new();
    decoder.take(LARGEST_BUNDLE as u64 + 1).read_to_end(&mut new)?;
    if new.len() > LARGEST_BUNDLE {
        let cause = format!("it expands past the limit of {LARGEST_BUNDLE} bytes");
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    Ok(new)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_delta_carries_only_the_change_and_fits_only_its_base() {
        let mut old = vec![0; 3_000_000];
        StdRng::seed_from_u64(1).fill_bytes(&mut old);
        let new = [&old[..1_000], b"a change", &old[2_000..]].concat();
        let delta = make(&old, &new).unwrap();
        assert!(delta.len() < 2_000, "{} bytes", delta.len());
        assert_eq!(apply(&old, &delta).unwrap(), new);
        old[5_000] ^= 1;
        assert!(apply(&old, &delta).is_err());
    }

    #[test]
    fn a_bomb_stops_at_the_limit() {
        let frame = zstd::encode_all(&[0; 1 << 20][..], 1).unwrap();
        let error = apply(b"", &frame.repeat(100_000)).unwrap_err();
        assert!(error.to_string().contains("expands past"), "{error}");
    }
}
