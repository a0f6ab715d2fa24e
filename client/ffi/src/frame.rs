//! Frames as plain structs, without padding and safe to read whatever their bits, and as bytes.

use std::mem::MaybeUninit;

use mockingbird_client::{Frame, Micros, Order, Report, Run};

use crate::arguments::given;
use crate::mb_status::{self, MB_BAD_FRAME};
use crate::status::{Failure, guard};

/// As a next poll: nothing is due until a cell or a frame comes.
pub const MB_NEVER: u64 = 0xFFFF_FFFF_FFFF_FFFF;

/// Nothing new.
pub const MB_ORDER_NONE: u32 = 0;
/// The first slots of a leg. `value` has bit n set if slot n is the bridge's.
pub const MB_ORDER_BEGIN: u32 = 1;
/// More slots of the same leg.
pub const MB_ORDER_CONTINUE: u32 = 2;
/// No more slots will come. `value` is the spacing of the moments at which the bridge may wake.
pub const MB_ORDER_STOP: u32 = 3;

/// A frame from the client to the bridge. Carry it across unchanged.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct mb_client_frame {
    /// It depends on `order`.
    pub value: u64,
    /// Microseconds from the MB_ORDER_BEGIN to the first slot.
    pub offset: u32,
    /// Microseconds between slots.
    pub gap: u32,
    /// One of the MB_ORDER_ constants.
    pub order: u32,
    /// 1 if the frame carries the oldest of your waiting cells, and 0 if it carries a dummy.
    pub real: u32,
}

/// A frame from the bridge to the client. Carry it across unchanged.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct mb_bridge_frame {
    /// How many cells still wait at the bridge.
    pub waiting: u16,
    /// 1 if the bridge wants a stopped link to restart.
    pub your_turn: u8,
    /// 1 if the frame carries the oldest of your waiting cells, and 0 if it carries a dummy.
    pub real: u8,
}

/// An mb_client_frame as it crosses a link, the same on every machine: the order, and then `real`.
#[repr(C)]
pub struct mb_client_header {
    /// Its bytes.
    pub bytes: [u8; 18],
}

/// An mb_bridge_frame as it crosses a link, the same on every machine: the report, and then `real`.
#[repr(C)]
pub struct mb_bridge_header {
    /// Its bytes.
    pub bytes: [u8; 4],
}

/// Gives a frame's bytes.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_frame_encode(
    frame: Option<&mb_client_frame>,
    header: Option<&mut MaybeUninit<mb_client_header>>,
) -> mb_status {
    guard(|| {
        let Frame { header: order, cell } = given(frame, "frame")?.read()?;
        let mut bytes = [cell.is_some().into(); _];
        bytes[..Order::BYTES].copy_from_slice(&order.to_bytes());
        given(header, "header")?.write(mb_client_header { bytes });
        Ok(())
    })
}

/// Reads a frame's bytes. It fails with MB_BAD_FRAME if no molder writes such.
#[unsafe(no_mangle)]
pub extern "C" fn mb_client_frame_decode(
    header: Option<&mb_client_header>,
    frame: Option<&mut MaybeUninit<mb_client_frame>>,
) -> mb_status {
    guard(|| {
        let [order @ .., real] = given(header, "header")?.bytes;
        let header = Order::from_bytes(order).map_err(|cause| MB_BAD_FRAME.because(cause))?;
        let cell = (real != 0).then_some(());
        given(frame, "frame")?.write(mb_client_frame::new(Frame { header, cell }));
        Ok(())
    })
}

/// Gives a frame's bytes.
#[unsafe(no_mangle)]
pub extern "C" fn mb_bridge_frame_encode(
    frame: Option<&mb_bridge_frame>,
    header: Option<&mut MaybeUninit<mb_bridge_header>>,
) -> mb_status {
    guard(|| {
        let Frame { header: report, cell } = given(frame, "frame")?.read();
        let mut bytes = [cell.is_some().into(); _];
        bytes[..Report::BYTES].copy_from_slice(&report.to_bytes());
        given(header, "header")?.write(mb_bridge_header { bytes });
        Ok(())
    })
}

/// Reads a frame's bytes. It fails with MB_BAD_FRAME if no molder writes such.
#[unsafe(no_mangle)]
pub extern "C" fn mb_bridge_frame_decode(
    header: Option<&mb_bridge_header>,
    frame: Option<&mut MaybeUninit<mb_bridge_frame>>,
) -> mb_status {
    guard(|| {
        let [report @ .., real] = given(header, "header")?.bytes;
        let header = Report::from_bytes(report).map_err(|cause| MB_BAD_FRAME.because(cause))?;
        let cell = (real != 0).then_some(());
        given(frame, "frame")?.write(mb_bridge_frame::new(Frame { header, cell }));
        Ok(())
    })
}

impl mb_client_frame {
    #[inline(always)]
    pub(crate) fn new(frame: Frame<Order, ()>) -> Self {
        let plain = Self { real: frame.cell.is_some().into(), ..Self::default() };
        let with_run = |order, Run { offset, gap, incoming }| Self {
            order,
            offset,
            gap,
            value: incoming,
            ..plain
        };
        match frame.header {
            Order::None => plain,
            Order::Begin(run) => with_run(MB_ORDER_BEGIN, run),
            Order::Continue(run) => with_run(MB_ORDER_CONTINUE, run),
            Order::Stop { grid } => Self { order: MB_ORDER_STOP, value: grid.0, ..plain },
        }
    }

    #[inline(always)]
    pub(crate) fn read(&self) -> Result<Frame<Order, ()>, Failure> {
        let run = || Run { offset: self.offset, gap: self.gap, incoming: self.value };
        let header = match self.order {
            MB_ORDER_NONE => Order::None,
            MB_ORDER_BEGIN => Order::Begin(run()),
            MB_ORDER_CONTINUE => Order::Continue(run()),
            MB_ORDER_STOP => Order::Stop { grid: Micros(self.value) },
            _ => return Err(MB_BAD_FRAME.because("the frame's order is no MB_ORDER_ constant")),
        };
        Ok(Frame { header, cell: (self.real != 0).then_some(()) })
    }
}

impl mb_bridge_frame {
    #[inline(always)]
    pub(crate) fn new(Frame { header, cell }: Frame<Report, ()>) -> Self {
        let Report { waiting, your_turn } = header;
        Self { waiting, your_turn: your_turn.into(), real: cell.is_some().into() }
    }

    #[inline(always)]
    pub(crate) fn read(&self) -> Frame<Report, ()> {
        let header = Report { waiting: self.waiting, your_turn: self.your_turn != 0 };
        Frame { header, cell: (self.real != 0).then_some(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_frame_crosses_unchanged() {
        let run = Run { offset: 1, gap: 2, incoming: u64::MAX - 3 };
        let stop = Order::Stop { grid: Micros(4) };
        for cell in [None, Some(())] {
            for header in [Order::None, Order::Begin(run), Order::Continue(run), stop] {
                let frame = Frame { header, cell };
                assert_eq!(mb_client_frame::new(frame).read().ok(), Some(frame));
            }
            let frame = Frame { header: Report { waiting: 6, your_turn: cell.is_none() }, cell };
            assert_eq!(mb_bridge_frame::new(frame).read(), frame);
        }
    }
}
