//! The one place that knows bincode. `docs/format.md` gives the bytes without it.

use bincode::config;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Without a limit, a claimed length alone can exhaust memory. Bincode counts decoded sizes,
/// and a one-byte burst decodes to four.
const CONFIG: config::Configuration<
    config::LittleEndian,
    config::Varint,
    config::Limit<{ 8 * crate::LARGEST_BUNDLE }>,
> = config::standard().with_limit();

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>, String> {
    bincode::serde::encode_to_vec(value, CONFIG).map_err(|error| error.to_string())
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    match bincode::serde::decode_from_slice(bytes, CONFIG) {
        Ok((value, read)) if read == bytes.len() => Ok(value),
        Ok((_, read)) => Err(format!("{} bytes are left over", bytes.len() - read)),
        Err(error) => Err(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claimed_length_and_trailing_bytes_are_refused() {
        let huge = [253, 255, 255, 255, 255, 255, 255, 255, 63];
        assert!(decode::<String>(&huge).is_err());
        assert!(decode::<Vec<u32>>(&huge).is_err());
        assert_eq!(decode::<u32>(&[251, 1, 1]), Ok(257));
        assert!(decode::<u32>(&[1, 0]).is_err());
    }
}
