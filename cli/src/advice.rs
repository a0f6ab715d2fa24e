//! An error's cause, and what to do next.

use std::error::Error;
use std::io::ErrorKind;

use mockingbird_client::{
    CacheError, FetchError, InstallError, LoadError, PlanError, RefreshError,
};
use mockingbird_collect::{CollectError, ListError};
use mockingbird_lab::{AuditError, SpecError, TrialError, Untimed};
use mockingbird_schema::{BundleError, TrustError};
use mockingbird_server::{ComposeError, HomeError, MirrorError, ServeError, printable};
use mockingbird_traces::{ReadError, WriteError};
use mockingbird_transport::{ControlError, SetupError};

const CHECK_TRACES: &str =
    "Run `mockingbird traces PATH` to see what is read and what is left out.";
const CHECK_DISK: &str = "Check the path, its permissions and the free space, and try again.";
const NAME_IN_TORRC: &str = "Name it in a torrc as docs/transport.md shows, and let tor start it.";
const CHECK_TRANSPORT: &str =
    "Check that tor runs as this user. Its log names the control socket and any fault.";
const FETCH_AGAIN: &str = "Fetch the bundle again, from another mirror if there is one.";

pub(crate) fn explain(error: &anyhow::Error) -> String {
    let mut text = String::new();
    // A library's message usually holds its source's already.
    for cause in error.chain().map(|cause| cause.to_string()) {
        if !text.contains(cause.trim_end()) {
            text = text + ": " + cause.trim_end();
        }
    }
    let text = text.lines().map(printable).collect::<Vec<_>>().join("\n");
    let next_step = error.chain().find_map(next_step);
    [text.trim_start_matches(": ")].into_iter().chain(next_step).collect::<Vec<_>>().join("\n")
}

fn next_step(cause: &(dyn Error + 'static)) -> Option<&'static str> {
    None.or_else(|| cause.downcast_ref().map(for_home))
        .or_else(|| cause.downcast_ref().map(for_bundle))
        .or_else(|| cause.downcast_ref().map(for_plan))
        .or_else(|| cause.downcast_ref().map(for_fetch))
        .or_else(|| cause.downcast_ref().map(for_install))
        .or_else(|| cause.downcast_ref().map(for_collect))
        .or_else(|| cause.is::<ListError>().then_some("Give one host name or URL on each line."))
        .or_else(|| cause.downcast_ref().map(for_refresh))
        .or_else(|| match cause.downcast_ref()? {
            MirrorError::Refresh(error) => Some(for_refresh(error)),
            MirrorError::Home(error) => Some(for_home(error)),
            _ => None,
        })
        .or_else(|| matches!(cause.downcast_ref()?, WriteError::Io(..)).then_some(CHECK_DISK))
        .or_else(|| {
            let is_folder =
                cause.downcast_ref::<std::io::Error>()?.kind() == ErrorKind::IsADirectory;
            is_folder.then_some(
                "Name a file. A directory's are DIR/public/v1/bundle and DIR/trust.toml.",
            )
        })
        .or_else(|| match cause.downcast_ref()? {
            ServeError::Home(error) => Some(for_home(error)),
            _ => Some("Choose another address with --listen or --admin, or in mockingbird.toml."),
        })
        .or_else(|| match cause.downcast_ref()? {
            AuditError::Plan(error) => Some(for_plan(error)),
            _ => Some(CHECK_TRACES),
        })
        .or_else(|| match cause.downcast_ref()? {
            TrialError::Plan(error) => Some(for_plan(error)),
            TrialError::NoDecisions => Some("Take it out of --attackers."),
            _ => Some(CHECK_TRACES),
        })
        .or_else(|| cause.is::<SpecError>().then_some("docs/rivals.md describes each defense."))
        .or_else(|| cause.is::<SetupError>().then_some(NAME_IN_TORRC))
        .or_else(|| cause.is::<ControlError>().then_some(CHECK_TRANSPORT))
        .or_else(|| cause.is::<Untimed>().then_some("Add `--profile paper`."))
        .or_else(|| cause.is::<ReadError>().then_some(CHECK_TRACES))
        .or_else(|| {
            cause
                .is::<TrustError>()
                .then_some("Correct the trust file, or get it again from the directory's operator.")
        })
        .or_else(|| {
            (cause.is::<CacheError>() || cause.is::<std::io::Error>()).then_some(CHECK_DISK)
        })
}

fn for_home(error: &HomeError) -> &'static str {
    match error {
        HomeError::NotInitialized(_) => {
            "Run `mockingbird init DIR` first. If only that file was lost, an empty one will do."
        }
        HomeError::NotAMirror(_) => "Give the mirror a folder of its own.",
        HomeError::NoRecord(..) => {
            "Restore state/ from a backup, or copy the latest bundle from a mirror to that path."
        }
        HomeError::Host(_) => {
            "Give --host a name such as directory.example, without a scheme or a port."
        }
        HomeError::Compose(ComposeError::Drastic(_)) => {
            "Check the traces. If they are right, run `mockingbird publish` once with --force."
        }
        HomeError::ClockBehind { is_before_key: false, .. } => {
            "Correct the clock. If it is right, and was ahead then, run `mockingbird publish` once with --force."
        }
        HomeError::ClockBehind { .. } => {
            "Correct the clock. If it is right, run `mockingbird keys rotate DIR`, and then publish with --force."
        }
        HomeError::Compose(ComposeError::Defended(_)) => {
            "Keep the output of `defend`, or of any other defense, outside the traces."
        }
        HomeError::NotACosigner(_) => {
            "Give the trust file that lists every authority, and the publisher's latest bundle."
        }
        HomeError::Io(path, cause)
            if cause.kind() == ErrorKind::NotFound && path.ends_with("signing.key") =>
        {
            "Run `mockingbird keys rotate DIR` to make one. A mirror has none, and does not publish."
        }
        HomeError::Exists(_) => {
            "Choose a new folder. To replace a signing key, run `mockingbird keys rotate DIR`."
        }
        HomeError::Io(path, cause)
            if cause.kind() == ErrorKind::NotFound && path.ends_with("identity.key") =>
        {
            "Give the identity key's file with --identity."
        }
        HomeError::Invalid(..) => "Correct that file, or restore it from a backup.",
        HomeError::WrongIdentity(_) => "Give this directory's identity key with --identity.",
        HomeError::SigningKeyExpires(_) | HomeError::StaleSigningKey => {
            "Run `mockingbird keys rotate DIR`."
        }
        HomeError::Compose(ComposeError::Refused(error)) | HomeError::Refused(error) => match error
        {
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
        HomeError::Compose(_) | HomeError::Unplannable(_) => CHECK_TRACES,
        _ => CHECK_DISK,
    }
}

fn for_bundle(error: &LoadError) -> &'static str {
    match error {
        LoadError::Bundle(BundleError::Expired { .. } | BundleError::NotYetValid { .. }) => {
            "Check this machine's clock. If it is right, fetch a current bundle."
        }
        LoadError::Bundle(BundleError::Untrusted { .. }) => {
            "Check that the trust file is this directory's."
        }
        LoadError::Bundle(BundleError::Version(_)) => {
            "Fetch it again. If that gives the same, upgrade Mockingbird."
        }
        LoadError::Bundle(BundleError::Equivocation(_) | BundleError::OutOfBounds(_))
        | LoadError::Detector(_)
        | LoadError::WrongAnswer => "The authorities signed this, so tell their operators.",
        _ => FETCH_AGAIN,
    }
}

fn for_plan(error: &PlanError) -> &'static str {
    match error {
        PlanError::NoBundle | PlanError::BadCache(_) => {
            "Run `mockingbird fetch URL --trust FILE --cache DIR`."
        }
        PlanError::Untimely(error) => for_bundle(&error.clone().into()),
        PlanError::NoPace => {
            "Publish from traces with timing, or study this bundle with `--profile paper`."
        }
        PlanError::NoLevel(..) => {
            "Leave out --level, or fetch a bundle from an upgraded directory."
        }
        PlanError::NoOpenWorld => {
            "Publish with open-world traces, which are files named by a bare number, or use `--case I`."
        }
        PlanError::Site(_) => "Give a host name such as example.org, or a URL.",
        _ => "Use the default profile, or a site that `mockingbird inspect` lists.",
    }
}

fn for_refresh(error: &RefreshError) -> &'static str {
    for_fetch(&error.failures[0].1)
}

fn for_fetch(error: &FetchError) -> &'static str {
    match error {
        FetchError::Install(error) => for_install(error),
        FetchError::OnionWithoutTor => {
            "Give the SOCKS port of a running tor, as in `--socks 127.0.0.1:9050`."
        }
        FetchError::Proxy(_) => {
            "Check that a tor listens on that SOCKS port. If one does, its log says what it refused."
        }
        FetchError::Http(_) => "Check whether the server speaks https:// or http://.",
        FetchError::Status(404) => "Give the server's base URL, without /v1/bundle.",
        FetchError::Status(503) => "The directory has not published yet. Try again later.",
        _ => {
            "Check that the URL is the server's base and that the trust file is the server's, or try another mirror."
        }
    }
}

fn for_install(error: &InstallError) -> &'static str {
    match error {
        InstallError::Refused(error) => for_bundle(error),
        InstallError::NoPace(_) => {
            "Tell the directory's operator. To study that bundle, fetch it into a new cache."
        }
        _ => CHECK_DISK,
    }
}

fn for_collect(error: &CollectError) -> &'static str {
    match error {
        CollectError::Busy(_) => "Wait for it to end, or give --out another folder.",
        CollectError::Root => "Run it as another user. For pages that you trust, add --no-sandbox.",
        CollectError::Program(..) => "Install tor, or give its path with --tor.",
        CollectError::Torrc { .. } => "Give the collector a torrc of its own, without that line.",
        CollectError::Tor(_) => "Check the torrc, the clock and the network, and run it again.",
        CollectError::Browser(_) => "Install Chromium, or give its path with --browser.",
        CollectError::Proxy(_) => "Check the limit on open files, or lower --parallel.",
        _ => CHECK_DISK,
    }
}
