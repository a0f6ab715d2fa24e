//! The verified bundle and its cache.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use mockingbird_client::{Bundle, Directory, Installed, RefreshPolicy, UnixTime, fresh_rng};

use crate::arguments::{array, construct, folder, free, given, text};
use crate::mb_status::{self, MB_BAD_TRUST, MB_SYSTEM};
use crate::status::guard;

/// The latest verified bundle, and the cache that keeps it. Threads may share one.
pub struct mb_directory {
    pub(crate) directory: Directory,
    clock_correction: Arc<AtomicI64>,
    policy: Mutex<RefreshPolicy>,
}

/// A bundle's epoch and times, in seconds since 1970.
#[repr(C)]
pub struct mb_bundle_info {
    /// It grows with each bundle.
    pub epoch: u64,
    /// When it was published.
    pub valid_after: u64,
    /// When the next is expected.
    pub fresh_until: u64,
    /// When the grace period starts.
    pub valid_until: u64,
    /// When the grace period ends, and planning fails with MB_UNTIMELY.
    pub usable_until: u64,
}

/// Opens the folder `cache`, which need not exist yet, and verifies the bundle there. `trust` is
/// the text of a trust file. It succeeds with no bundle too. It blocks on the disk.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mb_directory_open(
    trust: *const c_char,
    cache: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<mb_directory>>>>,
) -> mb_status {
    construct(out, || {
        // SAFETY: the header asks for NUL-terminated strings.
        let (trust, cache) = unsafe { (text(trust, "trust")?, folder(cache, "cache")?) };
        let trust = trust.parse().map_err(|cause| {
            MB_BAD_TRUST.because(format_args!("`trust` is not a trust file's text: {cause}"))
        })?;
        let system = Directory::open(trust, cache).map_err(|cause| MB_SYSTEM.because(cause))?;
        let clock_correction = Arc::new(AtomicI64::new(0));
        let seconds = clock_correction.clone();
        let directory = system.clone().with_clock(Arc::new(move || {
            UnixTime(system.now().0.saturating_add_signed(seconds.load(Ordering::Relaxed)))
        }));
        Ok(mb_directory { directory, clock_correction, policy: Mutex::default() })
    })
}

/// Verifies a bundle that you fetched yourself, and makes it the latest. `*is_new` says whether it
/// replaced an older one, or none. It blocks on the disk.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mb_directory_install(
    directory: Option<&mb_directory>,
    bytes: *const u8,
    length: usize,
    is_new: Option<&mut MaybeUninit<bool>>,
) -> mb_status {
    guard(|| {
        let (directory, is_new) = (given(directory, "directory")?, given(is_new, "is_new")?);
        // SAFETY: the header asks for `length` readable bytes.
        let bytes = unsafe { array(bytes, length, "bytes") }?;
        is_new.write(directory.directory.install(bytes)? == Installed::New);
        Ok(())
    })
}

/// Describes the latest bundle, whatever its age.
#[unsafe(no_mangle)]
pub extern "C" fn mb_directory_info(
    directory: Option<&mb_directory>,
    info: Option<&mut MaybeUninit<mb_bundle_info>>,
) -> mb_status {
    guard(|| {
        let (directory, info) = (given(directory, "directory")?, given(info, "info")?);
        let bundle = directory.directory.current()?;
        let validity = bundle.manifest().validity;
        info.write(mb_bundle_info {
            epoch: bundle.manifest().epoch.0,
            valid_after: validity.valid_after.0,
            fresh_until: validity.fresh_until.0,
            valid_until: validity.valid_until.0,
            usable_until: (validity.valid_until + Bundle::GRACE).0,
        });
        Ok(())
    })
}

/// Chooses how many seconds to wait before the next refresh or download. Call it once at the start
/// and once after each try: it picks a random time after the next bundle is due, and backs off
/// while none comes.
#[unsafe(no_mangle)]
pub extern "C" fn mb_directory_next_refresh(
    directory: Option<&mb_directory>,
    seconds: Option<&mut MaybeUninit<u64>>,
) -> mb_status {
    guard(|| {
        let mb_directory { directory, policy, .. } = given(directory, "directory")?;
        let seconds = given(seconds, "seconds")?;
        let held = directory.bundle().map(|bundle| bundle.manifest().validity);
        let mut policy = policy.lock().unwrap_or_else(PoisonError::into_inner);
        let now = directory.now();
        seconds.write(policy.next_try(held, now, &mut fresh_rng()).since(now).as_secs());
        Ok(())
    })
}

/// Adds `seconds` to the system's clock from now on, for a caller that knows the clock's skew.
/// It replaces any earlier correction.
#[unsafe(no_mangle)]
pub extern "C" fn mb_directory_correct_clock(
    directory: Option<&mb_directory>,
    seconds: i64,
) -> mb_status {
    guard(|| {
        given(directory, "directory")?.clock_correction.store(seconds, Ordering::Relaxed);
        Ok(())
    })
}

/// Frees a directory. Schedules and molders made from it go on working.
#[unsafe(no_mangle)]
pub extern "C" fn mb_directory_free(directory: Option<Box<mb_directory>>) {
    free(directory);
}
