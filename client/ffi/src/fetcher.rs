//! Refreshing from mirrors.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::panic::resume_unwind;
use std::thread;

use mockingbird_client::{Fetcher, Installed, Route};

use crate::arguments::{array, construct, free, given, text};
use crate::mb_directory;
use crate::mb_status::{self, MB_BAD_ARGUMENT, MB_NOT_REFRESHED, MB_SYSTEM};
use crate::status::guard;

/// Where bundles come from, and by which way.
pub struct mb_fetcher(Fetcher);

/// Fetches from the servers with these `count` base URLs, such as `https://mirror.example`.
///
/// `route` is the address of tor's SOCKS port, such as "127.0.0.1:9050", or MB_ROUTE_DIRECT to go
/// without Tor, which shows the mirror this machine's address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mb_fetcher_new(
    mirrors: *const *const c_char,
    count: usize,
    route: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<mb_fetcher>>>>,
) -> mb_status {
    construct(out, || {
        // SAFETY: the header asks for `count` pointers.
        let mirrors = unsafe { array(mirrors, count, "mirrors") }?.iter();
        // SAFETY: the header asks for NUL-terminated strings.
        let mirrors = mirrors.map(|&mirror| unsafe { text(mirror, "mirrors[i]") });
        // SAFETY: the header asks for NUL-terminated strings.
        let route = match unsafe { text(route, "route") }? {
            "direct" => Route::Direct,
            address => Route::Socks(address.parse().map_err(|_| {
                MB_BAD_ARGUMENT.because(format_args!(
                    "{address:?} is neither MB_ROUTE_DIRECT nor an IP address with a port"
                ))
            })?),
        };
        let fetcher = Fetcher::new(mirrors.collect::<Result<Vec<_>, _>>()?, route);
        fetcher.map(mb_fetcher).map_err(|cause| MB_BAD_ARGUMENT.because(cause))
    })
}

/// Asks the mirrors, in random order, until one has a newer bundle. `*is_new` says whether one had.
///
/// It blocks on the network, so call it on a worker thread; others can plan meanwhile. Call it when
/// mb_directory_next_refresh() says, and never because of a visit.
#[unsafe(no_mangle)]
pub extern "C" fn mb_directory_refresh(
    directory: Option<&mb_directory>,
    fetcher: Option<&mb_fetcher>,
    is_new: Option<&mut MaybeUninit<bool>>,
) -> mb_status {
    guard(|| {
        let directory = given(directory, "directory")?.directory.clone();
        let (fetcher, is_new) = (given(fetcher, "fetcher")?.0.clone(), given(is_new, "is_new")?);
        // The runtime and its thread end with the call, so nothing is left to trip a fork or an
        // unload, and tokio keeps no state in the caller's thread.
        let refresh = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.map(|runtime| runtime.block_on(directory.refresh(&fetcher)))
        };
        let refreshed = thread::Builder::new()
            .spawn(refresh)
            .and_then(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .map_err(|cause| MB_SYSTEM.because(cause))?
            .map_err(|cause| MB_NOT_REFRESHED.because(cause))?;
        is_new.write(refreshed.installed == Installed::New);
        Ok(())
    })
}

/// Frees a fetcher.
#[unsafe(no_mangle)]
pub extern "C" fn mb_fetcher_free(fetcher: Option<Box<mb_fetcher>>) {
    free(fetcher);
}
