//! What one line says.

use mockingbird_schema::Direction::{self, Incoming, Outgoing};

use super::fields::{Fields, number};
use crate::cell_count::{LARGEST_CELL, SMALLEST_CELL};
use crate::error::excerpt;
use crate::limits::LARGEST_PACKET;
use crate::{Fault, Format};

const CIRCPAD_CELL: &str = "circpad_cell_event_";

pub(super) struct Row {
    pub(super) format: Format,
    pub(super) time: Option<f64>,
    pub(super) event: Event,
}

pub(super) enum Event {
    Cell(Direction),
    Packet(Direction, u32),
    /// Something between the cells of a circpad trace.
    Other,
}

impl Row {
    pub(super) fn parse(fields: &Fields) -> Result<Self, Fault> {
        let (time, format, event) = match **fields {
            [value] => match signed(value)? {
                cell @ Event::Cell(_) => (None, Format::Directions, cell),
                packet => (None, Format::Sizes, packet),
            },
            [time, event, ..] if let Some(event) = circpad_event(event) => {
                (Some(nanoseconds(time)?), Format::Circpad, event)
            }
            [time, way] if let Some(direction) = maybenot_direction(way) => {
                let cell = Event::Packet(direction, SMALLEST_CELL);
                (Some(nanoseconds(time)?), Format::Maybenot, cell)
            }
            [time, way, bytes] if let Some(direction) = maybenot_direction(way) => {
                (Some(nanoseconds(time)?), Format::Maybenot, Event::Packet(direction, size(bytes)?))
            }
            [time, value] => match (any_time(time)?, signed(value)?) {
                (time, cell @ Event::Cell(_)) => (Some(time), Format::TimeAndDirection, cell),
                (time, packet) => (Some(time), Format::TimeAndSize, packet),
            },
            [time, value, third] => match (signed(value), third) {
                (Ok(cell @ Event::Cell(_)), "r" | "d") => {
                    (Some(any_time(time)?), Format::Defended, cell)
                }
                (Ok(Event::Cell(direction)), _) if let Ok(bytes) = size(third) => {
                    (Some(any_time(time)?), Format::TimeAndSize, Event::Packet(direction, bytes))
                }
                _ => return Err(Fault::Columns(excerpt(fields.line))),
            },
            _ => return Err(Fault::Columns(excerpt(fields.line))),
        };
        Ok(Self { format, time, event })
    }

    pub(super) fn could_be_cell(&self) -> bool {
        match self.event {
            Event::Cell(_) => true,
            Event::Packet(direction, bytes) => {
                // Any list of counts has large numbers, but hardly negative ones.
                direction == Incoming && bytes >= SMALLEST_CELL
                    || (SMALLEST_CELL..=LARGEST_CELL).contains(&bytes)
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

fn any_time(field: &str) -> Result<f64, Fault> {
    number(field).ok_or_else(|| Fault::Time(excerpt(field)))
}

fn nanoseconds(field: &str) -> Result<f64, Fault> {
    let whole = number(field).filter(|time| time.fract() == 0.0);
    whole.ok_or_else(|| Fault::Nanoseconds(excerpt(field)))
}

fn signed(field: &str) -> Result<Event, Fault> {
    let direction = if field.starts_with('-') { Incoming } else { Outgoing };
    Ok(match size(field)? {
        1 => Event::Cell(direction),
        bytes => Event::Packet(direction, bytes),
    })
}

fn size(field: &str) -> Result<u32, Fault> {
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
