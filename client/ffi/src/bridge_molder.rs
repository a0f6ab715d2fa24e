//! The bridge's end of a molded link.

use std::mem::MaybeUninit;

use mockingbird_client::BridgeMolder;

use crate::arguments::{construct, free, given, moment};
use crate::mb_status::{self, MB_BAD_FRAME, MB_QUEUE_FULL};
use crate::status::{Failure, guard};
use crate::{mb_bridge_frame, mb_client_frame};

/// The bridge's end of a molded link. It needs no bundle, and is driven as an mb_client_molder is.
pub struct mb_bridge_molder(BridgeMolder<()>);

/// Starts a link. Nothing is due until the client's first frame comes.
#[unsafe(no_mangle)]
pub extern "C" fn mb_bridge_new(
    out: Option<&mut MaybeUninit<Option<Box<mb_bridge_molder>>>>,
) -> mb_status {
    construct(out, || Ok(mb_bridge_molder(BridgeMolder::default())))
}

/// How many more cells mb_bridge_push() takes.
#[unsafe(no_mangle)]
pub extern "C" fn mb_bridge_room(
    molder: Option<&mb_bridge_molder>,
    cells: Option<&mut MaybeUninit<usize>>,
) -> mb_status {
    guard(|| {
        given(cells, "cells")?.write(given(molder, "molder")?.0.room());
        Ok(())
    })
}

/// Counts one more real cell that waits to go to the client.
#[unsafe(no_mangle)]
pub extern "C" fn mb_bridge_push(
    molder: Option<&mut mb_bridge_molder>,
    now: u64,
    next_poll: Option<&mut MaybeUninit<u64>>,
) -> mb_status {
    change(molder, next_poll, |molder| {
        molder.push(moment(now)?, ()).map_err(|full| MB_QUEUE_FULL.because(full))
    })
}

/// Takes a frame from the client. If the frame is real, deliver its cell. It fails with
/// MB_BAD_FRAME if the client asks for more than any bundle allows.
#[unsafe(no_mangle)]
pub extern "C" fn mb_bridge_receive(
    molder: Option<&mut mb_bridge_molder>,
    now: u64,
    frame: Option<&mb_client_frame>,
    next_poll: Option<&mut MaybeUninit<u64>>,
) -> mb_status {
    change(molder, next_poll, |molder| {
        let received = molder.receive(moment(now)?, given(frame, "frame")?.read()?);
        received.map(drop).map_err(|cause| MB_BAD_FRAME.because(cause))
    })
}

/// Sets `*send` to whether a frame is due and, if so, fills `*frame`. Call it again for as long as
/// `*next_poll` is not after `now`.
#[unsafe(no_mangle)]
pub extern "C" fn mb_bridge_poll(
    molder: Option<&mut mb_bridge_molder>,
    now: u64,
    frame: Option<&mut MaybeUninit<mb_bridge_frame>>,
    send: Option<&mut MaybeUninit<bool>>,
    next_poll: Option<&mut MaybeUninit<u64>>,
) -> mb_status {
    change(molder, next_poll, |molder| {
        let (frame, send) = (given(frame, "frame")?, given(send, "send")?);
        let due = molder.poll(moment(now)?);
        send.write(due.map(|due| frame.write(mb_bridge_frame::new(due))).is_some());
        Ok(())
    })
}

/// Frees a molder.
#[unsafe(no_mangle)]
pub extern "C" fn mb_bridge_free(molder: Option<Box<mb_bridge_molder>>) {
    free(molder);
}

#[inline(always)]
fn change(
    molder: Option<&mut mb_bridge_molder>,
    next_poll: Option<&mut MaybeUninit<u64>>,
    body: impl FnOnce(&mut BridgeMolder<()>) -> Result<(), Failure>,
) -> mb_status {
    guard(|| {
        let (molder, next_poll) = (&mut given(molder, "molder")?.0, given(next_poll, "next_poll")?);
        body(molder)?;
        next_poll.write(molder.next_poll().0);
        Ok(())
    })
}
