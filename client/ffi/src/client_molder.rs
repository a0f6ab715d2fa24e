//! The client's end of a molded link.

use std::mem::MaybeUninit;

use mockingbird_client::{ClientMolder, Ending, Micros, Schedule};

use crate::arguments::{construct, free, given, moment};
use crate::mb_status::{self, MB_BAD_ARGUMENT, MB_QUEUE_FULL};
use crate::status::{Failure, guard};
use crate::{mb_bridge_frame, mb_client_frame, mb_schedule};

/// You will call mb_client_end_visit().
pub const MB_ENDING_SIGNALLED: u32 = 0;
/// You cannot tell when the visit is over, so a pause in the real cells ends it.
pub const MB_ENDING_IDLE: u32 = 1;

/// The client's end of a molded link. One serves a link for its whole life.
///
/// It only counts cells. Keep them in a queue of your own, and send the oldest in each real frame.
/// Each call that can change what is due sets `*next_poll` to when mb_client_poll() next has work,
/// which may be now, or to MB_NEVER.
pub struct mb_client_molder(ClientMolder<()>);

/// Starts a link with its first visit, and with its first poll due at `now`. `ending` is one of the
/// MB_ENDING_ constants. On success it takes the schedule, and sets `*schedule` to NULL.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_new(
    schedule: Option<&mut Option<Box<mb_schedule>>>,
    ending: u32,
    now: u64,
    out: Option<&mut MaybeUninit<Option<Box<mb_client_molder>>>>,
) -> mb_status {
    construct(out, || {
        let (schedule, ending, now) = take_visit(schedule, ending, now)?;
        Ok(mb_client_molder(ClientMolder::new(schedule, ending, now)))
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

/// Says whether the network is failing to carry the present rate. While it is, each decision lowers
/// the rate.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_set_congested(
    molder: Option<&mut mb_client_molder>,
    congested: bool,
) -> mb_status {
    guard(|| {
        given(molder, "molder")?.0.set_congested(congested);
        Ok(())
    })
}

/// Gives a long-lived link a schedule from mb_plan_unnamed() after a new bundle has come, for later
/// unannounced traffic. On success it takes the schedule, and sets `*schedule` to NULL.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_renew(
    molder: Option<&mut mb_client_molder>,
    schedule: Option<&mut Option<Box<mb_schedule>>>,
) -> mb_status {
    guard(|| {
        given(molder, "molder")?.0.renew(take(schedule)?);
        Ok(())
    })
}

/// Announces another visit, whose schedule takes over at the next stop point. On success it takes
/// the schedule, and sets `*schedule` to NULL.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_begin_visit(
    molder: Option<&mut mb_client_molder>,
    schedule: Option<&mut Option<Box<mb_schedule>>>,
    ending: u32,
    now: u64,
    next_poll: Option<&mut MaybeUninit<u64>>,
) -> mb_status {
    change(molder, next_poll, |molder| {
        let (schedule, ending, now) = take_visit(schedule, ending, now)?;
        molder.begin_visit(schedule, ending, now);
        Ok(())
    })
}

/// Signals the end of one visit that was begun with MB_ENDING_SIGNALLED.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_end_visit(molder: Option<&mut mb_client_molder>) -> mb_status {
    guard(|| {
        given(molder, "molder")?.0.end_visit();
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

/// Takes the schedule last, so that a call that fails leaves it with the caller.
fn take_visit(
    schedule: Option<&mut Option<Box<mb_schedule>>>,
    ending: u32,
    now: u64,
) -> Result<(Schedule, Ending, Micros), Failure> {
    let ending = match ending {
        MB_ENDING_SIGNALLED => Ending::Signalled,
        MB_ENDING_IDLE => Ending::Idle,
        _ => return Err(MB_BAD_ARGUMENT.because("`ending` is no MB_ENDING_ constant")),
    };
    let now = moment(now)?;
    Ok((take(schedule)?, ending, now))
}

fn take(schedule: Option<&mut Option<Box<mb_schedule>>>) -> Result<Schedule, Failure> {
    Ok(given(given(schedule, "schedule")?.take(), "*schedule")?.0)
}
