//! Planning.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use mockingbird_client::{Duplex, Level, PlanError, PlanOptions, Profile, Schedule, Site, Targets};

use crate::arguments::{construct, free, given, text};
use crate::mb_directory;
use crate::mb_status::{self, MB_BAD_ARGUMENT};
use crate::status::{Failure, guard};

/// The flock profile, which is what users should get.
pub const MB_PLAN_DEFAULT: u32 = 0;
/// The paper's profile. It LEAKS THE SITE to anyone who holds the bundle, and is only for study:
/// no molder takes its schedule. No flag has the value 1, so a stray `true` is refused.
pub const MB_PLAN_PAPER: u32 = 0x10000;
/// Draw the walk's targets from sites that the detector does not know (the paper's Case II).
pub const MB_PLAN_OPEN_WORLD: u32 = 2;
/// The browser talks in turns, as under Walkie-Talkie.
pub const MB_PLAN_HALF_DUPLEX: u32 = 4;
/// In place of the bundle's default level: fewer extra cells, for more waiting and more exposure.
pub const MB_LEVEL_LIGHT: u32 = 0x100;
/// The level between the others.
pub const MB_LEVEL_BALANCED: u32 = 0x200;
/// Less exposure, for more extra cells.
pub const MB_LEVEL_STRONG: u32 = 0x400;
/// Less waiting, for many more extra cells.
pub const MB_LEVEL_FAST: u32 = 0x800;

/// The plan for one link. A molder uses it up.
pub struct mb_schedule(pub Schedule);

/// Plans a visit to `site`, a host name or URL. `flags` is MB_PLAN_DEFAULT, or other MB_PLAN_ flags
/// and at most one MB_LEVEL_, joined by |. Only the paper's profile looks at the site. It touches
/// neither the disk nor the network.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mb_plan(
    directory: Option<&mb_directory>,
    site: *const c_char,
    flags: u32,
    out: Option<&mut MaybeUninit<Option<Box<mb_schedule>>>>,
) -> mb_status {
    construct(out, || {
        // SAFETY: the header asks for NUL-terminated strings.
        let site = unsafe { text(site, "site") }?.parse().map_err(PlanError::Site)?;
        plan(directory, Some(&site), flags)
    })
}

/// Plans as mb_plan() does, with no site named.
#[unsafe(no_mangle)]
pub extern "C" fn mb_plan_unnamed(
    directory: Option<&mb_directory>,
    flags: u32,
    out: Option<&mut MaybeUninit<Option<Box<mb_schedule>>>>,
) -> mb_status {
    construct(out, || plan(directory, None, flags))
}

/// The burst sizes of the schedule's first walk, before pacing: outgoing, incoming and so on. The
/// array is valid until the schedule is freed or given to a molder.
#[unsafe(no_mangle)]
pub extern "C" fn mb_schedule_bursts(
    schedule: Option<&mb_schedule>,
    bursts: Option<&mut MaybeUninit<*const u32>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> mb_status {
    guard(|| {
        let sizes = given(schedule, "schedule")?.0.bursts();
        let (bursts, count) = (given(bursts, "bursts")?, given(count, "count")?);
        bursts.write(sizes.as_ptr());
        count.write(sizes.len());
        Ok(())
    })
}

/// Frees a schedule that no molder took.
#[unsafe(no_mangle)]
pub extern "C" fn mb_schedule_free(schedule: Option<Box<mb_schedule>>) {
    free(schedule);
}

fn plan(
    directory: Option<&mb_directory>,
    site: Option<&Site>,
    flags: u32,
) -> Result<mb_schedule, Failure> {
    Ok(mb_schedule(given(directory, "directory")?.directory.plan_with(site, options(flags)?)?))
}

pub(crate) fn options(flags: u32) -> Result<PlanOptions, Failure> {
    let has = |flag: u32| flags & flag != 0;
    let levels = [MB_LEVEL_LIGHT, MB_LEVEL_BALANCED, MB_LEVEL_STRONG, MB_LEVEL_FAST];
    let (level_flag, level) =
        levels.into_iter().zip(Level::ALL).find(|&(flag, _)| has(flag)).unzip();
    let known = MB_PLAN_PAPER | MB_PLAN_OPEN_WORLD | MB_PLAN_HALF_DUPLEX | level_flag.unwrap_or(0);
    if has(!known) {
        let cause =
            format_args!("`flags` has unknown bits or a second level: {:#x}", flags & !known);
        return Err(MB_BAD_ARGUMENT.because(cause));
    }
    Ok(PlanOptions::default()
        .with_profile(if has(MB_PLAN_PAPER) { Profile::Paper } else { Profile::Flock })
        .with_level(level)
        .with_targets(if has(MB_PLAN_OPEN_WORLD) { Targets::OpenWorld } else { Targets::Listed })
        .with_duplex(if has(MB_PLAN_HALF_DUPLEX) { Duplex::Half } else { Duplex::Full }))
}
