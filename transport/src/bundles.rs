//! Bundles from a file or a mirror, with a line in tor's log for each.

use std::fmt::Display;
use std::io;
use std::path::Path;

use mockingbird_client::{Directory, Epoch, Fetcher, Installed, Refreshed, Route, Trust};
use mockingbird_plumbing::read_bounded;
use tokio::task::spawn_blocking;

use crate::process::{StateFolder, launch_error};
use crate::{Parent, SetupError, Severity};

const CACHE_FOLDER: &str = "mockingbird-cache";

/// The directory of the authorities that the options name, if they do.
pub(crate) fn open(
    trust: Option<Trust>,
    state: &StateFolder,
) -> Result<Option<Directory>, SetupError> {
    let opened = trust.map(|trust| Directory::open(trust, state.path.join(CACHE_FOLDER)));
    opened.transpose().map_err(launch_error("the cache"))
}

/// A fetcher, if there are mirrors and a route to them.
pub(crate) fn fetcher(
    mirrors: &[String],
    route: Option<Route>,
) -> Result<Option<Fetcher>, SetupError> {
    let made = route.filter(|_| !mirrors.is_empty()).map(|route| Fetcher::new(mirrors, route));
    made.transpose().map_err(launch_error("--mirror"))
}

/// The checks run on another thread, where they hold up no frame.
pub(crate) async fn install_file(
    directory: &Directory,
    path: &Path,
    parent: &Parent,
) -> io::Result<()> {
    let (own, file, name) = (directory.clone(), path.to_owned(), path.display());
    let installed = spawn_blocking(move || {
        let bytes = read_bounded(&file)?;
        if own.bundle().is_some_and(|held| held.bytes() == bytes) {
            return Ok(Installed::Unchanged);
        }
        own.install(&bytes).map_err(io::Error::other)
    });
    let installed = installed.await?.map_err(|cause| io::Error::other(format!("{name}: {cause}")));
    if let (Installed::New, Some(bundle)) = (installed?, directory.bundle()) {
        announce(bundle.manifest().epoch, format_args!("from {name}"), parent);
    }
    Ok(())
}

pub(crate) async fn keep_fresh(
    directory: &Directory,
    mirrors: Fetcher,
    way: &str,
    parent: &Parent,
) -> ! {
    directory.clone().keep_fresh(mirrors, |outcome| report(outcome, way, parent)).await
}

pub(crate) fn report(outcome: Result<Refreshed, impl Display>, way: &str, parent: &Parent) {
    match outcome {
        Ok(Refreshed { installed: Installed::New, epoch, .. }) => announce(epoch, way, parent),
        Ok(_) => {}
        Err(cause) => parent.log(Severity::Warning, format_args!("Got no bundle {way}: {cause}")),
    }
}

/// `way` ends the sentence.
pub(crate) fn announce(epoch: Epoch, way: impl Display, parent: &Parent) {
    parent.log(Severity::Notice, format_args!("Got the bundle of epoch {epoch} {way}"));
}
