//! Gathers the rows of one file into a visit.

use super::row::{DUMMY, Event, Row};
use super::sizes::{self, Packet, Segment};
use crate::cell_count::{Batch, cells_of};
use crate::error::excerpt;
use crate::finding::Content;
use crate::limits::MOST_CELLS_A_VISIT;
use crate::table::Line;
use crate::timing::Clock;
use crate::{Fault, Format};

#[derive(Default)]
pub(super) struct Rows {
    /// The format of the first row, and its line.
    began: Option<(Format, usize)>,
    clock: Clock,
    batches: Vec<Batch>,
    packets: Vec<Packet>,
    segments: Vec<Segment>,
    has_dummies: bool,
}

impl Rows {
    pub(super) fn add(&mut self, row: Row, line: &Line) -> Result<(), Fault> {
        if self.batches.len() + self.packets.len() + self.segments.len() > MOST_CELLS_A_VISIT {
            return Err(Fault::VisitTooLarge);
        }
        if self.began.is_none() {
            self.clock = Clock::with_unit(row.unit);
        }
        let (format, since) = self.began.get_or_insert((row.format, line.number));
        // A dummy is written as a size, so a file of cells may start like one of sizes.
        if with_sizes(row.format) == Some(*format)
            && self.packets.iter().all(|packet| packet.bytes == DUMMY)
        {
            *format = row.format;
        }
        let is_dummy =
            with_sizes(*format) == Some(row.format) && matches!(row.event, Event::Packet(_, DUMMY));
        if row.format != *format && !is_dummy {
            return Err(Fault::MixedFormats {
                text: excerpt(line.text),
                since: *since,
                format: *format,
            });
        }
        if with_sizes(*format).is_some() {
            self.has_dummies |= is_dummy || !self.packets.is_empty();
            let cell = |Packet { time, direction, .. }| Batch { time, direction, cells: 1 };
            self.batches.extend(self.packets.drain(..).map(cell));
        }
        let time = self.clock.time(row.time)?;
        match row.event {
            Event::Cell(direction) => self.batches.push(Batch { time, direction, cells: 1 }),
            Event::Packet(direction, _) if is_dummy => {
                self.batches.push(Batch { time, direction, cells: 1 })
            }
            Event::Marked { direction, real, dummies } => {
                self.has_dummies |= dummies > 0;
                self.batches.push(Batch { time, direction, cells: real + dummies });
            }
            Event::Packet(direction, bytes) => self.packets.push(Packet { time, direction, bytes }),
            Event::Segment { from, to, sequence, bytes } => {
                self.segments.push(Segment { time, from, to, sequence, bytes });
            }
            Event::Other => {}
        }
        Ok(())
    }

    pub(super) fn into_content(self) -> Result<Content, Fault> {
        let (format, since) = self.began.unwrap_or((Format::TimeAndDirection, 1));
        self.clock.finish()?;
        if format == Format::PacketTable {
            return Ok(Content::of(format, sizes::between_addresses(&self.segments)?));
        }
        if !self.packets.is_empty() {
            return sizes::content(format, &self.packets).map_err(|fault| fault.at_line(since));
        }
        let defended = self.has_dummies || format == Format::Defended;
        Ok(Content { defended, ..Content::of(format, cells_of(&self.batches)?) })
    }
}

/// The format that has sizes where this one has 1 and -1.
fn with_sizes(format: Format) -> Option<Format> {
    match format {
        Format::TimeAndDirection => Some(Format::TimeAndSize),
        Format::Directions => Some(Format::Sizes),
        _ => None,
    }
}
