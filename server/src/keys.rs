//! An authority's key files: making, rotating and revoking.

use std::path::{Path, PathBuf};
use std::time::Duration;

use mockingbird_plumbing::Access;
use mockingbird_schema::{Certificate, Grant, SecretKey, Signer, Trust, UnixTime};
use serde::{Deserialize, Serialize};

use crate::home::{LEDGER, Locked, TRUST};
use crate::{Home, HomeError};

const IDENTITY_KEY: &str = "keys/identity.key";
const SIGNING_KEY: &str = "keys/signing.key";
/// A year unattended, and half a year to notice.
pub(crate) const SIGNING_KEY_LIFE: Duration = Duration::from_hours(548 * 24);

/// What becomes of the earlier signing keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rotation {
    /// Their bundles stay good until they expire.
    Routine,
    /// A client that sees the new key refuses them, and forgets any epoch that they signed.
    Revoke,
}

/// One file holds a key and its certificate, so that a rotation is one rename.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyFile {
    #[serde(with = "hex")]
    secret: [u8; 32],
    certificate: Option<Certificate>,
}

impl Home {
    /// Makes a new authority in `root`: keys, a TLS certificate for localhost and `hosts`, a
    /// trust file and a configuration. It refuses to overwrite a key or a trust file.
    pub fn init(
        root: impl Into<PathBuf>,
        hosts: &[String],
        now: UnixTime,
    ) -> Result<Self, HomeError> {
        let home = Self::at(root);
        let locked = home.lock()?;
        let mut precious =
            [IDENTITY_KEY, SIGNING_KEY, TRUST].into_iter().map(|name| home.path(name));
        if let Some(path) = precious.find(|path| path.symlink_metadata().is_ok()) {
            return Err(HomeError::Exists(path));
        }
        let identity = SecretKey::from_seed(&rand::random());
        let trust =
            Trust::new(1, vec![identity.public()]).map_err(|cause| home.invalid(TRUST, cause))?;
        locked.write_settings(trust, hosts)?;
        locked.write_key(IDENTITY_KEY, &identity, None)?;
        let signer = certify(&identity, &[], Rotation::Routine, now);
        locked.write_key(SIGNING_KEY, &signer.key, Some(signer.certificate))?;
        drop(locked);
        Ok(home)
    }

    /// Replaces the signing key with a new one. `identity` is the identity key's file, if it is
    /// kept outside the folder.
    pub fn rotate(
        &self,
        identity: Option<&Path>,
        rotation: Rotation,
        now: UnixTime,
    ) -> Result<Certificate, HomeError> {
        let locked = self.lock()?;
        let outside = identity.map(|path| Self::at("").read_key(path));
        let identity = outside.unwrap_or_else(|| self.read_key(Path::new(IDENTITY_KEY)))?;
        let identity = SecretKey::from_seed(&identity.secret);
        let previous = self.signer().ok().map(|signer| signer.certificate);
        let expected = previous.map_or_else(
            || self.trust().map(|trust| trust.authorities().to_vec()),
            |previous| Ok(vec![previous.identity]),
        )?;
        if !expected.contains(&identity.public()) {
            return Err(HomeError::WrongIdentity(expected[0]));
        }
        let mut earlier = self.published_grants(identity.public())?;
        earlier.extend(previous.map(|previous| previous.grant));
        // With no earlier certificate its revocations are unknown, and must not be undone.
        let rotation = if earlier.is_empty() { Rotation::Revoke } else { rotation };
        let signer = certify(&identity, &earlier, rotation, now);
        locked.write_key(SIGNING_KEY, &signer.key, Some(signer.certificate))?;
        Ok(signer.certificate)
    }

    /// The signing key and its certificate.
    pub fn signer(&self) -> Result<Signer, HomeError> {
        let file = self.read_key(Path::new(SIGNING_KEY))?;
        let key = SecretKey::from_seed(&file.secret);
        let fits = |certificate: &Certificate| {
            certificate.verify().is_ok() && certificate.grant.signing_key == key.public()
        };
        match file.certificate.filter(fits) {
            Some(certificate) => Ok(Signer { key, certificate }),
            None => Err(self.invalid(SIGNING_KEY, "it has no valid certificate for its key")),
        }
    }

    pub(crate) fn is_authority(&self) -> bool {
        [SIGNING_KEY, IDENTITY_KEY, LEDGER].iter().any(|name| self.path(name).exists())
    }

    fn read_key(&self, name: &Path) -> Result<KeyFile, HomeError> {
        // The parser's full message quotes the line, which may be the secret.
        toml::from_str(&self.read_text(name)?)
            .map_err(|cause| self.invalid(name, format!("not a key file: {}", cause.message())))
    }
}

impl Locked<'_> {
    fn write_key(
        &self,
        name: &str,
        key: &SecretKey,
        certificate: Option<Certificate>,
    ) -> Result<(), HomeError> {
        let text = toml::to_string(&KeyFile { secret: *key.seed(), certificate })
            .map_err(|cause| self.home.invalid(name, cause))?;
        self.write(
            name,
            format!("# A Mockingbird secret key. Show it to nobody.\n{text}"),
            Access::Owner,
        )
    }
}

/// Makes and certifies a signing key. Its serial is the time, so that it passes every earlier one
/// even if a thief has replaced the file that held the last.
fn certify(identity: &SecretKey, earlier: &[Grant], rotation: Rotation, now: UnixTime) -> Signer {
    let key = SecretKey::from_seed(&rand::random());
    let after_earlier = earlier.iter().map(|grant| grant.serial.saturating_add(1));
    let serial = after_earlier.fold(u32::try_from(now.0).unwrap_or(0), u32::max);
    let revoked_below = match rotation {
        Rotation::Revoke => serial,
        Rotation::Routine => earlier.iter().map(|grant| grant.revoked_below).fold(0, u32::max),
    };
    let expires = now + SIGNING_KEY_LIFE;
    let certificate =
        identity.certify(Grant { signing_key: key.public(), serial, revoked_below, expires });
    Signer { key, certificate }
}
