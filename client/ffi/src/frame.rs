//! Frames as plain structs, whose every bit pattern is safe to read.

use mockingbird_client::{Frame, Micros, Order, Report, Run};

use crate::mb_status::MB_BAD_FRAME;
use crate::status::Failure;

/// As a next poll: nothing is due until a cell or a frame comes.
pub const MB_NEVER: u64 = 0xFFFF_FFFF_FFFF_FFFF;

/// Nothing new.
pub const MB_ORDER_NONE: u8 = 0;
/// The first slots of a leg. `value` has bit n set if slot n is the bridge's.
pub const MB_ORDER_BEGIN: u8 = 1;
/// More slots of the same leg.
pub const MB_ORDER_CONTINUE: u8 = 2;
/// No more slots will come. `value` is the spacing of the moments at which the bridge may wake.
pub const MB_ORDER_STOP: u8 = 3;

/// A frame from the client to the bridge. Carry each field across unchanged.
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
    pub order: u8,
    /// 1 if the frame carries the oldest of your waiting cells, and 0 if it carries a dummy.
    pub real: u8,
}

/// A frame from the bridge to the client. Carry each field across unchanged.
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
