//! A bridge's key and secret, which it keeps in a folder.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mockingbird_plumbing::{Access, replace_file};
use mockingbird_schema::Digest;
use rand::RngExt;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::NoServerSessionStorage;
use rustls::version::TLS13;
use tokio_rustls::TlsAcceptor;

use super::greeting::Secret;
use crate::fresh_rng;

const KEY_FILE: &str = "mockingbird-bridge.pem";
const SECRET_FILE: &str = "mockingbird-bridge-secret";

type Cause = Box<dyn Error + Send + Sync>;

/// A bridge's key or secret could not be read or made.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {source}")]
pub struct IdentityError {
    path: PathBuf,
    source: Cause,
}

pub(super) struct Identity {
    pub(super) tls: TlsAcceptor,
    pub(super) pin: Digest,
    pub(super) secret: Secret,
}

impl Identity {
    /// Makes whichever is not there yet.
    pub(super) fn load(folder: &Path) -> Result<Self, IdentityError> {
        let blame = |path| move |source| IdentityError { path, source };
        let [key, secret] = [KEY_FILE, SECRET_FILE].map(|name| folder.join(name));
        fs::create_dir_all(folder).map_err(Cause::from).map_err(blame(folder.into()))?;
        let (tls, pin) = load_key(&key).map_err(blame(key))?;
        Ok(Self { tls, pin, secret: load_secret(&secret).map_err(blame(secret))? })
    }
}

fn load_key(path: &Path) -> Result<(TlsAcceptor, Digest), Cause> {
    if !fs::exists(path)? {
        let made = rcgen::generate_simple_self_signed([])?;
        let pem = made.cert.pem() + &made.signing_key.serialize_pem();
        replace_file(path, pem.as_bytes(), Access::Owner)?;
    }
    let certificate = CertificateDer::from_pem_file(path)?;
    let pin = Digest::of(&certificate);
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[&TLS13])?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], PrivateKeyDer::from_pem_file(path)?)?;
    // A ticket would link one connection to the next.
    config.send_tls13_tickets = 0;
    config.session_storage = Arc::new(NoServerSessionStorage {});
    Ok((Arc::new(config).into(), pin))
}

fn load_secret(path: &Path) -> Result<Secret, Cause> {
    if !fs::exists(path)? {
        let line = format!("{}\n", Secret(fresh_rng().random()));
        replace_file(path, line.as_bytes(), Access::Owner)?;
    }
    Ok(fs::read_to_string(path)?.trim().parse()?)
}
