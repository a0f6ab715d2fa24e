//! What can go wrong in a directory's folder.

use std::io;
use std::path::PathBuf;

use mockingbird_client::{LoadError, PlanError};
use mockingbird_schema::{PublicKey, UnixTime};

use crate::ComposeError;

/// Why an operation on a [`Home`](crate::Home) failed. What was published stays as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HomeError {
    /// The folder has no configuration.
    #[error("{0} is not a Mockingbird directory: it has no mockingbird.toml")]
    NotInitialized(PathBuf),
    /// `init` found a file that it must not overwrite.
    #[error("{0} exists already, and init never overwrites it")]
    Exists(PathBuf),
    /// A mirror would replace an authority's trust file and bundles.
    #[error("{0} belongs to an authority, and a mirror would overwrite its files")]
    NotAMirror(PathBuf),
    /// A name for the TLS certificate is no host name or address.
    #[error("{0} is not a host name or an IP address")]
    Host(String),
    /// A file could not be read or written.
    #[error("{0}: {1}")]
    Io(PathBuf, io::Error),
    /// A file holds something other than it should.
    #[error("{0}: {1}")]
    Invalid(PathBuf, String),
    /// The identity key is not the one that certified the signing key.
    #[error("this identity key is not the directory's, which is {0}")]
    WrongIdentity(PublicKey),
    /// The signing key's certificate would end before the bundle.
    #[error("the signing key expires at {0}, before a new bundle would")]
    SigningKeyExpires(UnixTime),
    /// The signing key is older than a revocation that has been published.
    #[error(
        "the signing key lacks a revocation that the latest bundle has, as after a restored backup"
    )]
    StaleSigningKey,
    /// The ledger is gone, and the bundle that could replace it does not load.
    #[error("state/ledger.json is missing, and {0} cannot give the last epoch: {1}")]
    NoRecord(PathBuf, LoadError),
    /// The bundle would not gain a second signature that counts.
    #[error("the bundle cannot be co-signed here: {0}")]
    NotACosigner(&'static str),
    /// The traces give no bundle.
    #[error(transparent)]
    Compose(#[from] ComposeError),
    /// A client would refuse the bundle.
    #[error("a client would refuse the bundle: {0}")]
    Refused(#[from] LoadError),
    /// A client could not plan from the bundle.
    #[error("a client could not plan from the bundle: {0}")]
    Unplannable(#[from] PlanError),
}
