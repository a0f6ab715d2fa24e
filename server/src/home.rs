//! A directory's folder: where its files are, and how they are read and written.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use mockingbird_plumbing::{Access, lock_file, replace_file};
use mockingbird_schema::{Digest, Trust};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Config, HomeError, config};

pub(crate) const CONFIG: &str = "mockingbird.toml";
pub(crate) const TRUST: &str = "trust.toml";
pub(crate) const TLS_CERTIFICATE: &str = "tls/cert.pem";
pub(crate) const TLS_KEY: &str = "tls/key.pem";
pub(crate) const LIVE_BUNDLE: &str = "public/v1/bundle";
pub(crate) const LEDGER: &str = "state/ledger.json";
/// The history of a client that has seen all that this authority has signed or co-signed.
pub(crate) const SIGNED: &str = "state/signed.json";
pub(crate) const PENDING_BUNDLE: &str = "pending.bundle";
const LOCK: &str = "state/lock";

/// The folder of an authority or a mirror. It holds no absolute path, so it can be moved.
#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
}

/// The right to write in a [`Home`], which ends when this is dropped or the process dies.
pub(crate) struct Locked<'a> {
    pub(crate) home: &'a Home,
    _lock: File,
}

impl Home {
    /// Opens a folder that [`init`](Self::init) or [`init_mirror`](Self::init_mirror) made.
    pub fn open(root: impl Into<PathBuf>) -> Result<Self, HomeError> {
        let home = Self::at(root);
        if home.path(CONFIG).is_file() {
            Ok(home)
        } else {
            Err(HomeError::NotInitialized(home.root))
        }
    }

    /// Makes, or updates, the folder of a mirror: no keys but those for TLS. Its trust file is
    /// `trust` with the mirror's own certificate pinned too.
    pub fn init_mirror(
        root: impl Into<PathBuf>,
        trust: Trust,
        hosts: &[String],
    ) -> Result<Self, HomeError> {
        let home = Self::at(root);
        if home.is_authority() {
            return Err(HomeError::NotAMirror(home.root));
        }
        home.lock()?.write_settings(trust, hosts)?;
        Ok(home)
    }

    /// The folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The settings, with paths made to count from the working directory.
    pub fn config(&self) -> Result<Config, HomeError> {
        let config: Config = self.parse(CONFIG)?;
        Ok(Config { traces: config.traces.map(|traces| self.root.join(traces)), ..config })
    }

    /// The trust file that its clients use.
    pub fn trust(&self) -> Result<Trust, HomeError> {
        self.parse(TRUST)
    }

    /// Whether another process is writing in the folder, so that a change would wait for it.
    pub fn is_locked(&self) -> bool {
        File::open(self.path(LOCK)).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    pub(crate) fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    pub(crate) fn tls_pin(&self) -> Result<Digest, HomeError> {
        let leaf = CertificateDer::from_pem_file(self.path(TLS_CERTIFICATE));
        Ok(Digest::of(&leaf.map_err(|cause| self.invalid(TLS_CERTIFICATE, cause))?))
    }

    pub(crate) fn lock(&self) -> Result<Locked<'_>, HomeError> {
        let path = self.path(LOCK);
        let lock = lock_file(&path);
        Ok(Locked { home: self, _lock: lock.map_err(|cause| HomeError::Io(path, cause))? })
    }

    /// The file's bytes, or `None` if there is no such file.
    pub(crate) fn read(&self, name: &str) -> Result<Option<Vec<u8>>, HomeError> {
        match fs::read(self.path(name)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|cause| HomeError::Io(self.path(name), cause)),
        }
    }

    /// A state file, or the default if there is none yet.
    pub(crate) fn read_state<T: DeserializeOwned + Default>(
        &self,
        name: &str,
    ) -> Result<T, HomeError> {
        let state = self.read(name)?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
        Ok(state.map_err(|cause| self.invalid(name, cause))?.unwrap_or_default())
    }

    pub(crate) fn invalid(&self, name: impl AsRef<Path>, cause: impl Display) -> HomeError {
        HomeError::Invalid(self.path(name), cause.to_string())
    }

    pub(crate) fn read_text(&self, name: impl AsRef<Path>) -> Result<String, HomeError> {
        let path = self.path(name);
        fs::read_to_string(&path).map_err(|cause| HomeError::Io(path, cause))
    }

    fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, HomeError> {
        self.read_text(name)?.parse().map_err(|cause| self.invalid(name, cause))
    }
}

impl Locked<'_> {
    pub(crate) fn write(
        &self,
        name: &str,
        bytes: impl AsRef<[u8]>,
        access: Access,
    ) -> Result<(), HomeError> {
        let path = self.home.path(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| replace_file(&path, bytes.as_ref(), access))
            .map_err(|cause| HomeError::Io(path, cause))
    }

    pub(crate) fn write_state(&self, name: &str, state: &impl Serialize) -> Result<(), HomeError> {
        let json =
            serde_json::to_vec_pretty(state).map_err(|cause| self.home.invalid(name, cause))?;
        self.write(name, json, Access::Public)
    }

    pub(crate) fn remove(&self, name: &str) -> Result<(), HomeError> {
        let path = self.home.path(name);
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(HomeError::Io(path, cause))
            }
            _ => Ok(()),
        }
    }

    /// Writes the trust file, and the TLS files and the configuration where they are missing.
    pub(crate) fn write_settings(&self, trust: Trust, hosts: &[String]) -> Result<(), HomeError> {
        let home = self.home;
        if let Some(host) = hosts.iter().find(|host| ServerName::try_from(host.as_str()).is_err()) {
            return Err(HomeError::Host(host.clone()));
        }
        if !home.path(TLS_KEY).exists() && !home.path(TLS_CERTIFICATE).exists() {
            let local = ["localhost", "127.0.0.1", "::1"].map(String::from);
            let tls = rcgen::generate_simple_self_signed([hosts, &local].concat())
                .map_err(|cause| home.invalid(TLS_CERTIFICATE, cause))?;
            self.write(TLS_CERTIFICATE, tls.cert.pem(), Access::Public)?;
            self.write(TLS_KEY, tls.signing_key.serialize_pem(), Access::Owner)?;
        }
        self.write(TRUST, trust.with_tls_pin(home.tls_pin()?).to_string(), Access::Public)?;
        if home.path(CONFIG).exists() {
            return Ok(());
        }
        self.write(CONFIG, config::EXAMPLE, Access::Public)
    }
}
