//! The client's end of a molded link.

use std::mem::MaybeUninit;

use mockingbird_client::{ClientMolder, Micros, Schedule, VisitId};

use crate::arguments::{construct, free, given, moment};
use crate::mb_status::{self, MB_QUEUE_FULL, MB_UNPLANNABLE};
use crate::status::{Failure, guard};
use crate::{mb_bridge_frame, mb_client_frame, mb_schedule};

/// The client's end of a molded link. One serves a link for its whole life, and needs to be told
/// nothing of pages.
///
/// It only counts cells. Keep them in a queue of your own, and send the oldest in each real frame.
/// Each call that can change what is due sets `*next_poll` to when mb_client_poll() next has work,
/// which may be now, or to MB_NEVER.
pub struct mb_client_molder(ClientMolder<()>);

/// Starts a link, with its first poll due at `now`. On success it takes the schedule, and sets
/// `*schedule` to NULL.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_new(
    schedule: Option<&mut Option<Box<mb_schedule>>>,
    now: u64,
    out: Option<&mut MaybeUninit<Option<Box<mb_client_molder>>>>,
) -> mb_status {
    construct(out, || {
        let now = moment(now)?;
        let molder = ClientMolder::new(take(schedule)?, now);
        Ok(mb_client_molder(molder.map_err(|cause| MB_UNPLANNABLE.because(cause))?))
    })
}

/// Sets the round trip to the bridge, so that on the client's link the bursts fall in the walk's
/// order.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_set_round_trip(
    molder: Option<&mut mb_client_molder>,
    microseconds: u64,
) -> mb_status {
    guard(|| {
        given(molder, "molder")?.0.set_round_trip(Micros(microseconds));
        Ok(())
    })
}

/// Caps the slots a second each way, from the next tick on, for a network or a bridge that cannot
/// carry more. UINT32_MAX lifts a cap. The wire shows it, so it must not depend on real cells.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_set_ceiling(
    molder: Option<&mut mb_client_molder>,
    outgoing: u32,
    incoming: u32,
) -> mb_status {
    guard(|| {
        given(molder, "molder")?.0.set_ceiling([outgoing, incoming]);
        Ok(())
    })
}

/// Gives a long-lived link a schedule from a newer bundle, which takes over between pages.
/// On success it takes the schedule, and sets `*schedule` to NULL.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_renew(
    molder: Option<&mut mb_client_molder>,
    schedule: Option<&mut Option<Box<mb_schedule>>>,
) -> mb_status {
    guard(|| {
        given(molder, "molder")?
            .0
            .renew(take(schedule)?)
            .map_err(|cause| MB_UNPLANNABLE.because(cause))
    })
}

/// Says that a page starts, so that its surge need not wait for cells, and sets `*visit` to its id.
/// Nobody has to call it.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_begin_visit(
    molder: Option<&mut mb_client_molder>,
    now: u64,
    visit: Option<&mut MaybeUninit<u64>>,
    next_poll: Option<&mut MaybeUninit<u64>>,
) -> mb_status {
    change(molder, next_poll, |molder| {
        given(visit, "visit")?.write(molder.begin_visit(moment(now)?).0);
        Ok(())
    })
}

/// Says that the page with this id is over. An id that has ended already changes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_end_visit(
    molder: Option<&mut mb_client_molder>,
    visit: u64,
) -> mb_status {
    guard(|| {
        given(molder, "molder")?.0.end_visit(VisitId(visit));
        Ok(())
    })
}

/// How many more cells mb_client_push() takes.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_room(
    molder: Option<&mb_client_molder>,
    cells: Option<&mut MaybeUninit<usize>>,
) -> mb_status {
    guard(|| {
        given(cells, "cells")?.write(given(molder, "molder")?.0.room());
        Ok(())
    })
}

/// Counts one more real cell that waits to go to the bridge.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_push(
    molder: Option<&mut mb_client_molder>,
    now: u64,
    next_poll: Option<&mut MaybeUninit<u64>>,
) -> mb_status {
    change(molder, next_poll, |molder| {
        molder.push(moment(now)?, ()).map_err(|full| MB_QUEUE_FULL.because(full))
    })
}

/// Takes a frame from the bridge. If the frame is real, deliver its cell.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_receive(
    molder: Option<&mut mb_client_molder>,
    now: u64,
    frame: Option<&mb_bridge_frame>,
    next_poll: Option<&mut MaybeUninit<u64>>,
) -> mb_status {
    change(molder, next_poll, |molder| {
        molder.receive(moment(now)?, given(frame, "frame")?.read());
        Ok(())
    })
}

/// Sets `*send` to whether a frame is due and, if so, fills `*frame`. Call it again for as long as
/// `*next_poll` is not after `now`.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_poll(
    molder: Option<&mut mb_client_molder>,
    now: u64,
    frame: Option<&mut MaybeUninit<mb_client_frame>>,
    send: Option<&mut MaybeUninit<bool>>,
    next_poll: Option<&mut MaybeUninit<u64>>,
) -> mb_status {
    change(molder, next_poll, |molder| {
        let (frame, send) = (given(frame, "frame")?, given(send, "send")?);
        let due = molder.poll(moment(now)?);
        send.write(due.map(|due| frame.write(mb_client_frame::new(due))).is_some());
        Ok(())
    })
}

/// Frees a molder.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_free(molder: Option<Box<mb_client_molder>>) {
    free(molder);
}

#[inline(always)]
fn change(
    molder: Option<&mut mb_client_molder>,
    next_poll: Option<&mut MaybeUninit<u64>>,
    body: impl FnOnce(&mut ClientMolder<()>) -> Result<(), Failure>,
) -> mb_status {
    guard(|| {
        let (molder, next_poll) = (&mut given(molder, "molder")?.0, given(next_poll, "next_poll")?);
        body(molder)?;
        next_poll.write(molder.next_poll().0);
        Ok(())
    })
}

/// Call it last, so that a call that fails leaves the schedule with the caller.
fn take(schedule: Option<&mut Option<Box<mb_schedule>>>) -> Result<Schedule, Failure> {
    let schedule = given(schedule, "schedule")?;
    given(schedule.as_ref(), "*schedule")?
        .0
        .checked_pace()
        .map_err(|cause| MB_UNPLANNABLE.because(cause))?;
    Ok(given(schedule.take(), "*schedule")?.0)
}
