//! Turns one row of `X` into a trace.

use mockingbird_schema::{Cell, Direction, Micros};

use crate::Fault;
use crate::cell_count::{LARGEST_CELL, SMALLEST_CELL};
use crate::limits::MOST_CELLS_A_VISIT;
use crate::timing::Clock;

/// A few cells may share time zero. A longer run of zeros is filling at the wrong end.
const MOST_CELLS_AT_ZERO: usize = 16;

/// The values of a row, without the zeros that fill it.
#[derive(Clone, Default)]
pub(super) struct Row {
    values: Vec<f64>,
    /// Whether a value other than zero has come.
    has_begun: bool,
    is_filling: bool,
}

impl Row {
    /// Returns how many values were kept, which is one or none.
    #[inline]
    pub(super) fn push(&mut self, value: f64) -> Result<usize, Fault> {
        if value == 0.0 {
            self.is_filling |= self.has_begun || self.values.len() == MOST_CELLS_AT_ZERO;
        } else if self.is_filling {
            return Err(Fault::ZeroBeforeCell);
        } else {
            self.has_begun = true;
        }
        if self.is_filling {
            return Ok(0);
        }
        if self.values.len() == MOST_CELLS_A_VISIT {
            return Err(Fault::VisitTooLarge);
        }
        self.values.push(value);
        Ok(1)
    }

    pub(super) fn into_cells(self) -> Result<Vec<Cell>, Fault> {
        if !self.has_begun {
            return Ok(Vec::new());
        }
        let magnitudes = || self.values.iter().map(|value| value.abs()).filter(|&size| size != 0.0);
        let cell_sizes = f64::from(SMALLEST_CELL)..=f64::from(LARGEST_CELL);
        let is_timed = magnitudes().any(|value| value.fract() != 0.0);
        if !is_timed {
            // Whole numbers may be bursts, packet sizes or ticks of some clock, with no way to tell.
            if let Some(value) = magnitudes().find(|&n| n != 1.0 && !cell_sizes.contains(&n)) {
                return Err(Fault::ArrayValue(value));
            }
            if self.values.first() == Some(&0.0) {
                return Err(Fault::ZeroBeforeCell);
            }
        }
        let mut clock = Clock::default();
        let cells = self.values.into_iter().map(|value| {
            // Time times direction leaves -0.0 for an incoming cell at time zero.
            let direction =
                if value.is_sign_negative() { Direction::Incoming } else { Direction::Outgoing };
            let time = if is_timed { clock.time(value.abs())? } else { Micros::ZERO };
            Ok(Cell::new(time, direction))
        });
        let cells = cells.collect::<Result<_, Fault>>()?;
        clock.finish().map(|()| cells)
    }
}
