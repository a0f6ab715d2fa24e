//! What a person should do about each error, in the terms of the `mockingbird` command.

use crate::{BundleError, CacheError, InstallError, LoadError, PlanError};
#[cfg(feature = "net")]
use crate::{FetchError, RefreshError};

impl LoadError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Bundle(BundleError::Expired { .. } | BundleError::NotYetValid { .. }) => {
                "Check this machine's clock. If it is right, fetch a current bundle."
            }
            Self::Bundle(BundleError::Untrusted { .. }) => {
                "Check that the trust file is this directory's."
            }
            Self::Bundle(BundleError::Version(_)) => {
                "Fetch it again. If that gives the same, upgrade Mockingbird."
            }
            Self::Bundle(BundleError::Equivocation(_) | BundleError::OutOfBounds(_))
            | Self::Detector(_)
            | Self::WrongAnswer => "The authorities signed this, so tell their operators.",
            _ => "Fetch the bundle again, from another mirror if there is one.",
        }
    }
}

impl PlanError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::NoBundle | Self::BadCache(_) => {
                "Run `mockingbird fetch URL --trust FILE --cache DIR`."
            }
            Self::Untimely(error) => LoadError::from(error.clone()).advice(),
            Self::NoPace => {
                "Publish from traces with timing, or study this bundle with `--profile paper`."
            }
            Self::NoLevel(..) => "Leave out --level, or fetch a bundle from an upgraded directory.",
            Self::NoOpenWorld => {
                "Publish with open-world traces, which are files named by a bare number, or use `--case I`."
            }
            Self::Site(_) => "Give a host name such as example.org, or a URL.",
            _ => "Use the default profile, or a site that `mockingbird inspect` lists.",
        }
    }
}

impl CacheError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        "Check the path, its permissions and the free space, and try again."
    }
}

impl InstallError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Refused(error) => error.advice(),
            Self::NoPace(_) => {
                "Tell the directory's operator. To study that bundle, fetch it into a new cache."
            }
            Self::Cache(error) => error.advice(),
        }
    }
}

#[cfg(feature = "net")]
impl FetchError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Install(error) => error.advice(),
            Self::OnionWithoutTor => {
                "Give the SOCKS port of a running tor, as in `--socks 127.0.0.1:9050`."
            }
            Self::Proxy(_) => {
                "Check that a tor listens on that SOCKS port. If one does, its log says what it refused."
            }
            Self::Http(_) => "Check whether the server speaks https:// or http://.",
            Self::Status(404) => "Give the server's base URL, without /v1/bundle.",
            Self::Status(503) => "The directory has not published yet. Try again later.",
            _ => {
                "Check that the URL is the server's base and that the trust file is the server's, or try another mirror."
            }
        }
    }
}

#[cfg(feature = "net")]
impl RefreshError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        self.failures.first().map_or("Name a mirror.", |(_, error)| error.advice())
    }
}
