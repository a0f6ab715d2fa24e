//! The text formats, which have a line for each cell or packet.

mod fields;
mod header;
mod row;
mod sizes;
mod write;

use mockingbird_schema::{Cell, Direction, Micros, Trace};

use self::fields::Fields;
use self::header::Columns;
use self::row::{Event, Row};
use self::sizes::Packet;
pub use self::write::{write_defended, write_text};
use crate::error::excerpt;
use crate::finding::Content;
use crate::limits::{LONGEST_LINE, MOST_CELLS_A_VISIT};
use crate::timing::{Clock, NANOSECOND, SECOND};
use crate::{Fault, Format};

/// A title and a row of column names fit. More than that is prose.
const MOST_HEADER_LINES: usize = 5;
/// Fewer lines of numbers than this are as likely a version or a setting.
const FEWEST_TELLING_ROWS: usize = 5;
/// In bytes, with six decimals.
const USUAL_LINE_LENGTH: usize = 11;

pub(crate) fn parse(bytes: &[u8]) -> Result<Content, Fault> {
    let text = encoding_rs::UTF_8.decode(up_to_endless_line(bytes)).0;
    let cells = Vec::with_capacity((text.len() / USUAL_LINE_LENGTH).min(MOST_CELLS_A_VISIT));
    let mut parser = Parser { cells, ..Parser::default() };
    let mut rest = &*text;
    while !rest.is_empty() {
        parser.line += 1;
        rest = parser.take_line(rest).map_err(|fault| fault.at_line(parser.line))?;
    }
    parser.finish()
}

/// Whether most lines at the start of a file are cells, for a file whose name does not tell.
pub(crate) fn resembles_trace(head: &[u8]) -> bool {
    let text = encoding_rs::UTF_8.decode(head).0;
    let lines = text.split(['\n', '\r']).map(Fields::of).filter(|fields| !fields.is_empty());
    let (cells, others): (Vec<_>, Vec<_>) =
        lines.partition(|fields| Row::parse(fields).is_ok_and(|row| row.could_be_cell()));
    cells.len() >= FEWEST_TELLING_ROWS && cells.len() > others.len()
}

/// Parsing stops at a line that is far too long, so what follows its start need not be decoded.
fn up_to_endless_line(bytes: &[u8]) -> &[u8] {
    const STRETCH: usize = 4 * LONGEST_LINE;
    let is_endless = |stretch: &[u8]| !stretch.iter().any(|byte| matches!(byte, b'\n' | b'\r'));
    let endless = bytes.chunks_exact(STRETCH).position(is_endless);
    endless.map_or(bytes, |at| &bytes[..(at + 1) * STRETCH])
}

#[derive(Default)]
struct Parser {
    line: usize,
    /// The format of the first row, and its line.
    began: Option<(Format, usize)>,
    /// The number and text of each line that was taken for a header.
    headers: Vec<(usize, String)>,
    columns: Option<Columns>,
    clock: Clock,
    cells: Vec<Cell>,
    packets: Vec<Packet>,
}

impl Parser {
    /// Reads the first line of `text`, and returns the others.
    #[inline]
    fn take_line<'t>(&mut self, text: &'t str) -> Result<&'t str, Fault> {
        if self.cells.len() + self.packets.len() > MOST_CELLS_A_VISIT {
            return Err(Fault::VisitTooLarge);
        }
        if matches!(self.began, Some((Format::TimeAndDirection, _)))
            && self.columns.is_none()
            && let Some((time, direction, rest)) = plain_row(text)
        {
            self.cells.push(Cell::new(self.clock.time(time)?, direction));
            return Ok(rest);
        }
        let end = text.bytes().position(|byte| matches!(byte, b'\n' | b'\r'));
        let (line, rest) = text.split_at(end.unwrap_or(text.len()));
        self.add_line(line)?;
        Ok(rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or_default())
    }

    fn add_line(&mut self, line: &str) -> Result<(), Fault> {
        if line.len() > LONGEST_LINE {
            return Err(Fault::LineTooLong);
        }
        let fields = Fields::of(line);
        if self.began.is_none() && (fields.is_empty() || header::is_header(&fields)) {
            return self.add_header(line, &fields);
        }
        if fields.is_empty() {
            return Ok(());
        }
        let selected = self.columns.as_ref().and_then(|columns| columns.select(&fields));
        let row = Row::parse(selected.as_ref().unwrap_or(&fields))?;
        let (format, since) = *self.began.get_or_insert((row.format, self.line));
        if row.format != format {
            return Err(Fault::MixedFormats { text: excerpt(line), since, format });
        }
        match format {
            _ if self.clock.has_unit() => {}
            Format::Maybenot | Format::Circpad => self.clock = Clock::with_unit(NANOSECOND),
            Format::Defended => self.clock = Clock::with_unit(SECOND),
            _ => {}
        }
        let time = row.time.map_or(Ok(Micros::ZERO), |time| self.clock.time(time))?;
        match row.event {
            Event::Cell(direction) => self.cells.push(Cell::new(time, direction)),
            Event::Packet(direction, bytes) => self.packets.push(Packet { time, direction, bytes }),
            Event::Other => {}
        }
        Ok(())
    }

    fn add_header(&mut self, line: &str, fields: &Fields) -> Result<(), Fault> {
        // numpy.savetxt writes the names of the columns as a comment.
        let names = Fields::of(line.trim_start_matches(['#', ' ']));
        if let Some(unit) = header::stated_unit(&names) {
            self.clock = Clock::with_unit(unit);
        }
        self.columns = Columns::rearranged(&names).or(self.columns.take());
        if !fields.is_empty() {
            self.headers.push((self.line, excerpt(line)));
        }
        if self.headers.len() > MOST_HEADER_LINES {
            return Err(Fault::Columns(excerpt(line)));
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Content, Fault> {
        match self.began {
            Some((format, _)) if self.packets.is_empty() => {
                if self.cells.len() > MOST_CELLS_A_VISIT {
                    return Err(Fault::VisitTooLarge);
                }
                Ok(Content::unlabelled(format, Trace::new(self.cells)))
            }
            Some((format, since)) => {
                sizes::content(format, &self.packets).map_err(|fault| fault.at_line(since))
            }
            None => match self.headers.pop() {
                Some((line, text)) => Err(Fault::Columns(text).at_line(line)),
                None => Ok(Content::unlabelled(Format::TimeAndDirection, Trace::default())),
            },
        }
    }
}

/// Reads the line that nearly all sets consist of in one pass, without splitting it into fields.
#[inline]
fn plain_row(text: &str) -> Option<(f64, Direction, &str)> {
    let (time, length) = fast_float2::parse_partial(text).ok()?;
    let (direction, rest) = match text.as_bytes().get(length..)? {
        [b'\t' | b' ' | b',', b'1', rest @ ..] => (Direction::Outgoing, rest),
        [b'\t' | b' ' | b',', b'-', b'1', rest @ ..] => (Direction::Incoming, rest),
        _ => return None,
    };
    let ([b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..]) = rest else { return None };
    (length < LONGEST_LINE).then_some((time, direction, text.get(text.len() - rest.len()..)?))
}
