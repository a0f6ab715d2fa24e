//! What an operator should do about each error.

use std::io::ErrorKind;

use mockingbird_client::LoadError;
use mockingbird_schema::BundleError;

use crate::{ComposeError, HomeError, MirrorError, ServeError};

impl HomeError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::NotInitialized(_) => {
                "Run `mockingbird init DIR` first. If only that file was lost, an empty one will do."
            }
            Self::NotAMirror(_) => "Give the mirror a folder of its own.",
            Self::NoRecord(..) => {
                "Restore state/ from a backup, or copy the latest bundle from a mirror to that path."
            }
            Self::Host(_) => {
                "Give --host a name such as directory.example, without a scheme or a port."
            }
            Self::Compose(ComposeError::Drastic(_)) => {
                "Check the traces. If they are right, run `mockingbird publish` once with --force."
            }
            Self::ClockBehind { is_before_key: false, .. } => {
                "Correct the clock. If it is right, and was ahead then, run `mockingbird publish` once with --force."
            }
            Self::ClockBehind { .. } => {
                "Correct the clock. If it is right, run `mockingbird keys rotate DIR`, and then publish with --force."
            }
            Self::Compose(ComposeError::Defended(_)) => {
                "Keep the output of `defend`, or of any other defense, outside the traces."
            }
            Self::NotACosigner(_) => {
                "Give the trust file that lists every authority, and the publisher's latest bundle."
            }
            Self::Io(path, cause)
                if cause.kind() == ErrorKind::NotFound && path.ends_with("signing.key") =>
            {
                "Run `mockingbird keys rotate DIR` to make one. A mirror has none, and does not publish."
            }
            Self::Exists(_) => {
                "Choose a new folder. To replace a signing key, run `mockingbird keys rotate DIR`."
            }
            Self::Io(path, cause)
                if cause.kind() == ErrorKind::NotFound && path.ends_with("identity.key") =>
            {
                "Give the identity key's file with --identity."
            }
            Self::Invalid(..) => "Correct that file, or restore it from a backup.",
            Self::WrongIdentity(_) => "Give this directory's identity key with --identity.",
            Self::SigningKeyExpires(_) | Self::StaleSigningKey => {
                "Run `mockingbird keys rotate DIR`."
            }
            Self::Compose(ComposeError::Refused(error)) | Self::Refused(error) => match error {
                LoadError::Bundle(BundleError::Untrusted { .. }) => {
                    "Check the trust file, and have more authorities run `mockingbird cosign`."
                }
                LoadError::Bundle(BundleError::TooLarge) => "List fewer sites.",
                LoadError::Bundle(BundleError::Revoked(..)) => {
                    "Publish again with the latest signing key."
                }
                LoadError::Bundle(BundleError::Rollback { .. } | BundleError::Equivocation(_)) => {
                    "Copy the latest signed bundle to the publisher's public/v1/bundle, and publish again. To start afresh, run `mockingbird keys revoke` at each authority."
                }
                _ => "Nothing was changed. Check the clock and the file, and try again.",
            },
            Self::Compose(_) | Self::Unplannable(_) => {
                "Run `mockingbird traces PATH` to see what is read and what is left out."
            }
            _ => "Check the path, its permissions and the free space, and try again.",
        }
    }
}

impl ServeError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Home(error) => error.advice(),
            Self::Listen(..) => {
                "Choose another address with --listen or --admin, or in mockingbird.toml."
            }
        }
    }
}

impl MirrorError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Refresh(error) => error.advice(),
            Self::Home(error) => error.advice(),
        }
    }
}
