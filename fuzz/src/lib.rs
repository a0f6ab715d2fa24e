//! What the fuzz targets share: a good bundle, and a way past the signature check.

use std::sync::LazyLock;

use ed25519_dalek::{Signer, SigningKey};
use mockingbird_client::Bundle;
use mockingbird_schema::{Digest, Grant, History, SecretKey, Trust, UnixTime};

const KEY: [u8; 32] = [1; 32];
const HEADER: usize = 14;
const ENDORSEMENT: usize = 208;

/// Trusts what [`sign_again`] signs.
pub static TRUST: LazyLock<Trust> =
    LazyLock::new(|| Trust::new(1, vec![SecretKey::from_seed(&KEY).public()]).unwrap());

/// The first of the test vectors.
pub static BUNDLE: LazyLock<Bundle> = LazyLock::new(|| {
    let bytes = sign_again(include_bytes!("../../tests/v1/vectors/good.bundle")).unwrap();
    Bundle::reload(&History::default(), &bytes, &TRUST).unwrap()
});

/// The start of an endorsement: the grant, and the identity key's signature of it.
static CERTIFICATE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let Grant { signing_key, serial, revoked_below, expires } = Grant {
        signing_key: SecretKey::from_seed(&KEY).public(),
        serial: 0,
        revoked_below: 0,
        expires: UnixTime(u64::MAX),
    };
    let numbers =
        [&serial.to_le_bytes()[..], &revoked_below.to_le_bytes(), &expires.0.to_le_bytes()];
    let grant = [&signing_key.0[..], &signing_key.0, &numbers.concat()].concat();
    [&grant[..], &sign(&[b"mockingbird certificate v1\0", &grant])].concat()
});

/// Gives a damaged bundle the hashes and the signature that it lacks, as `docs/format.md` lays
/// them out. The detector takes whatever follows the references.
pub fn sign_again(bundle: &[u8]) -> Option<Vec<u8>> {
    let (header, rest) = bundle.split_at_checked(HEADER)?;
    let length = u32::from_le_bytes(header[10..].try_into().ok()?);
    let (manifest, rest) = rest.split_at_checked(length as usize)?;
    let (references_length, manifest) = take_section(manifest)?;
    let (_, manifest) = take_section(manifest)?;
    let (references, detector) =
        rest.get(1 + ENDORSEMENT..)?.split_at_checked(references_length)?;

    let manifest = [&section(references)?, &section(detector)?, manifest].concat();
    let domain = format!("mockingbird manifest v{}\0", u16::from_le_bytes([header[8], header[9]]));
    let signature = sign(&[domain.as_bytes(), &CERTIFICATE[..80], &manifest]);
    let length = (manifest.len() as u32).to_le_bytes();
    Some(
        [&header[..10], &length, &manifest, &[1], &CERTIFICATE, &signature, references, detector]
            .concat(),
    )
}

fn sign(parts: &[&[u8]]) -> [u8; 64] {
    static SIGNER: LazyLock<SigningKey> = LazyLock::new(|| SigningKey::from_bytes(&KEY));
    SIGNER.sign(&parts.concat()).to_bytes()
}

/// The length that a `Section` states, and what follows it.
fn take_section(bytes: &[u8]) -> Option<(usize, &[u8])> {
    match bytes {
        [251, low, high, rest @ ..] => {
            Some((u16::from_le_bytes([*low, *high]).into(), rest.get(32..)?))
        }
        [short @ ..251, rest @ ..] => Some(((*short).into(), rest.get(32..)?)),
        _ => None,
    }
}

fn section(bytes: &[u8]) -> Option<Vec<u8>> {
    let length = u16::try_from(bytes.len()).ok()?;
    Some([&[251][..], &length.to_le_bytes(), &Digest::of(bytes).0].concat())
}
