//! What one line says.

use std::net::SocketAddr;

use mockingbird_schema::Direction::{self, Incoming, Outgoing};

use crate::cell_count::{LARGEST_CELL, SMALLEST_CELL};
use crate::error::excerpt;
use crate::limits::LARGEST_PACKET;
use crate::timing::{NANOSECOND, SECOND, date, number};
use crate::{Fault, Format};

const CIRCPAD_CELL: &str = "circpad_cell_event_";
/// What FRONT's simulator and WFCrawler write for a dummy, where a real cell is 1.
pub(super) const DUMMY: u32 = 888;
/// WFDefProxy's own parsers round each line's bytes to cells of this size.
const PROXY_CELL: u32 = 536;
/// Its times are Unix nanoseconds, which have had 19 digits since 2001.
const EARLIEST_PROXY_TIME: f64 = 1e18;

pub(super) struct Row {
    pub(super) format: Format,
    pub(super) time: f64,
    /// In microseconds, if the format or the header tells.
    pub(super) unit: Option<f64>,
    pub(super) event: Event,
}

pub(super) enum Event {
    Cell(Direction),
    /// Cells that a defense logged, real ones and dummies.
    Marked {
        direction: Direction,
        real: u32,
        dummies: u32,
    },
    Packet(Direction, u32),
    /// A packet whose direction only its addresses tell.
    Segment {
        from: SocketAddr,
        to: SocketAddr,
        sequence: Option<u32>,
        bytes: u32,
    },
    /// Something between the cells.
    Other,
}

impl Row {
    /// Reads `fields` by their places. `began` is the format of the file's first row.
    pub(super) fn parse(fields: &[&str], line: &str, began: Option<Format>) -> Result<Self, Fault> {
        let unfit = || Fault::Columns(excerpt(line));
        match *fields {
            [value] => match signed(value)? {
                cell @ Event::Cell(_) => Self::timed("0", Format::Directions, cell),
                packet => Self::timed("0", Format::Sizes, packet),
            },
            [time, event, ..] if let Some(event) = circpad_event(event) => {
                Self::in_nanoseconds(time, Format::Circpad, event)
            }
            [time, way] if let Some(direction) = maybenot_direction(way) => Self::in_nanoseconds(
                time,
                Format::Maybenot,
                Event::Packet(direction, SMALLEST_CELL),
            ),
            [time, way, bytes] if let Some(direction) = maybenot_direction(way) => {
                Self::in_nanoseconds(time, Format::Maybenot, Event::Packet(direction, size(bytes)?))
            }
            [time, value] => {
                let row = Self::timed(time, Format::TimeAndSize, Event::Other)?;
                Ok(match signed(value)? {
                    event @ Event::Cell(_) => {
                        Self { format: Format::TimeAndDirection, event, ..row }
                    }
                    event => Self { event, ..row },
                })
            }
            [time, value, third] => match (signed(value).map_err(|_| unfit())?, third) {
                (Event::Cell(direction), "r" | "d") => {
                    let (real, dummies) = (u32::from(third == "r"), u32::from(third == "d"));
                    let row = Self::timed(
                        time,
                        Format::Defended,
                        Event::Marked { direction, real, dummies },
                    )?;
                    Ok(Self { unit: Some(SECOND), ..row })
                }
                (Event::Cell(direction), _) if began != Some(Format::WfDefProxy) => {
                    let bytes = size(third).map_err(|_| unfit())?;
                    Self::timed(time, Format::TimeAndSize, Event::Packet(direction, bytes))
                }
                _ if number(time) >= Some(EARLIEST_PROXY_TIME) => {
                    let is_incoming = value.starts_with('-') || third.starts_with('-');
                    let direction = if is_incoming { Incoming } else { Outgoing };
                    let cells =
                        |bytes| size(bytes).map(|bytes| (bytes + PROXY_CELL / 2) / PROXY_CELL);
                    let event =
                        Event::Marked { direction, real: cells(value)?, dummies: cells(third)? };
                    Self::in_nanoseconds(time, Format::WfDefProxy, event)
                }
                _ => Err(unfit()),
            },
            _ => Err(unfit()),
        }
    }

    /// A row whose `time` is a number or a date.
    pub(super) fn timed(time: &str, format: Format, event: Event) -> Result<Self, Fault> {
        let read =
            number(time).map(|time| (time, None)).or_else(|| Some((date(time)?, Some(SECOND))));
        let (time, unit) = read.ok_or_else(|| Fault::Time(excerpt(time)))?;
        Ok(Self { format, time, unit, event })
    }

    fn in_nanoseconds(time: &str, format: Format, event: Event) -> Result<Self, Fault> {
        let whole = number(time).filter(|time| time.fract() == 0.0);
        let time = whole.ok_or_else(|| Fault::Nanoseconds(excerpt(time)))?;
        Ok(Self { format, time, unit: Some(NANOSECOND), event })
    }

    pub(super) fn could_be_cell(&self) -> bool {
        match self.event {
            Event::Cell(_) | Event::Marked { .. } | Event::Segment { .. } => true,
            Event::Packet(direction, bytes) => {
                // Any list of counts has large numbers, but hardly negative ones.
                direction == Incoming && bytes >= SMALLEST_CELL
                    || (SMALLEST_CELL..=LARGEST_CELL).contains(&bytes)
                    || bytes == DUMMY
            }
            Event::Other => false,
        }
    }
}

/// Whether a field is something that a row could hold.
pub(super) fn is_value(field: &str) -> bool {
    number(field).is_some()
        || maybenot_direction(field).is_some()
        || field.starts_with(CIRCPAD_CELL)
}

fn signed(field: &str) -> Result<Event, Fault> {
    let direction = if field.starts_with('-') { Incoming } else { Outgoing };
    Ok(match size(field)? {
        1 => Event::Cell(direction),
        bytes => Event::Packet(direction, bytes),
    })
}

pub(super) fn size(field: &str) -> Result<u32, Fault> {
    let fits =
        |bytes: &f64| *bytes <= f64::from(LARGEST_PACKET) && f64::from(*bytes as u32) == *bytes;
    let bytes = number(field).map(f64::abs).filter(fits);
    bytes.map(|bytes| bytes as u32).ok_or_else(|| Fault::Direction(excerpt(field)))
}

/// The second letter tells normal traffic from padding. An observer sees both.
fn maybenot_direction(field: &str) -> Option<Direction> {
    match field {
        "s" | "sn" | "sp" => Some(Outgoing),
        "r" | "rn" | "rp" => Some(Incoming),
        _ => None,
    }
}

/// Counts the same four events as `circpad_to_wf` in circpad-sim.
fn circpad_event(field: &str) -> Option<Event> {
    match field.strip_prefix(CIRCPAD_CELL) {
        Some("nonpadding_sent" | "padding_sent") => Some(Event::Cell(Outgoing)),
        Some("nonpadding_received" | "padding_received") => Some(Event::Cell(Incoming)),
        Some(_) => None,
        None => {
            let is_cut_short = CIRCPAD_CELL.starts_with(field);
            let is_event =
                field.starts_with(|c: char| c.is_ascii_lowercase()) && field.contains('_');
            (is_event && !is_cut_short).then_some(Event::Other)
        }
    }
}
