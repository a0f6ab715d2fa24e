//! The text formats, which have a line for each cell or packet.

mod columns;
mod header;
mod log;
mod row;
mod sizes;
mod visit;
mod write;

use mockingbird_schema::{Cell, Direction};

use self::header::Header;
pub(crate) use self::log::has_events;
use self::visit::Rows;
pub use self::write::{write_dated, write_defended, write_text};
use crate::finding::Content;
use crate::limits::{LONGEST_LINE, MOST_CELLS_A_VISIT};
use crate::table::Table;
use crate::timing::Clock;
use crate::{Fault, Format};

/// Fewer lines of numbers than this are as likely a version or a setting.
const FEWEST_TELLING_ROWS: usize = 5;
/// In bytes, with six decimals.
const USUAL_LINE_LENGTH: usize = 11;

pub(crate) fn parse(bytes: &[u8]) -> Result<Content, Fault> {
    let text = encoding_rs::UTF_8.decode(up_to_endless_line(bytes)).0;
    if let Some(cells) = plain_cells(&text) {
        return Ok(Content::of(Format::TimeAndDirection, cells));
    }
    if log::is_log(&text) {
        return log::parse(&text);
    }
    let (mut table, mut header, mut rows) = (Table::new(&text), Header::default(), Rows::default());
    while let Some(line) = table.next_line()? {
        let mut add = || header.row(&line)?.map_or(Ok(()), |row| rows.add(row, &line));
        add().map_err(|fault| fault.at_line(line.number))?;
    }
    header.ensure_rows()?;
    rows.into_content()
}

/// Whether most lines at the start of a file are cells, for a file whose name does not tell.
pub(crate) fn resembles_trace(head: &[u8]) -> bool {
    let text = encoding_rs::UTF_8.decode(head).0;
    let (mut table, mut header) = (Table::new(&text), Header::default());
    let (mut cells, mut others) = (0, 0);
    while let Ok(Some(line)) = table.next_line() {
        match header.row(&line) {
            Ok(Some(row)) if row.could_be_cell() => cells += 1,
            Ok(None) => {}
            _ => others += 1,
        }
    }
    cells >= FEWEST_TELLING_ROWS && cells > others
}

/// Parsing stops at a line that is far too long, so what follows its start need not be decoded.
fn up_to_endless_line(bytes: &[u8]) -> &[u8] {
    const STRETCH: usize = 4 * LONGEST_LINE;
    let is_endless =
        |stretch: &[u8; STRETCH]| !stretch.iter().any(|byte| matches!(byte, b'\n' | b'\r'));
    let endless = bytes.as_chunks().0.iter().position(is_endless);
    endless.map_or(bytes, |at| &bytes[..(at + 1) * STRETCH])
}

/// Reads the kind of file that nearly all sets consist of in one pass, without splitting fields.
/// Any other, and any fault, is left to the table reader.
fn plain_cells(mut text: &str) -> Option<Vec<Cell>> {
    let mut cells = Vec::with_capacity((text.len() / USUAL_LINE_LENGTH).min(MOST_CELLS_A_VISIT));
    let mut clock = Clock::default();
    while !text.is_empty() {
        let (time, length) = fast_float2::parse_partial(text).ok()?;
        let (direction, rest) = match text.as_bytes().get(length..)? {
            [b'\t' | b' ' | b',', b'1', rest @ ..] => (Direction::Outgoing, rest),
            [b'\t' | b' ' | b',', b'-', b'1', rest @ ..] => (Direction::Incoming, rest),
            _ => return None,
        };
        let ([b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] | rest @ []) = rest else {
            return None;
        };
        if length >= LONGEST_LINE || cells.len() == MOST_CELLS_A_VISIT {
            return None;
        }
        cells.push(Cell::new(clock.time(time).ok()?, direction));
        text = text.get(text.len() - rest.len()..)?;
    }
    clock.finish().ok().map(|()| cells)
}
