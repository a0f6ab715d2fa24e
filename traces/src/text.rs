//! The text format: `seconds<TAB>±1`, a line a cell.

use std::io::{self, Write};

use mockingbird_schema::{Cell, Direction, Micros, Trace};

/// A line that is no cell.
#[derive(Debug, thiserror::Error)]
#[error("line {0}: expected seconds, a tab, and 1 or -1")]
pub struct LineError(usize);

pub(crate) fn parse(text: &str) -> Result<Trace, LineError> {
    let cell = |line: &str| {
        let (seconds, sign) = line.split_once('\t')?;
        let seconds = seconds.parse().ok().filter(|seconds| (0.0..1e12).contains(seconds))?;
        let direction = match sign {
            "1" => Direction::Outgoing,
            "-1" => Direction::Incoming,
            _ => return None,
        };
        Some(Cell::new(Micros::from_secs_f64(seconds), direction))
    };
    let cells = text.lines().enumerate().map(|(at, line)| cell(line).ok_or(LineError(at + 1)));
    cells.collect::<Result<_, _>>().map(Trace::new)
}

/// Writes `cells` as `seconds<TAB>±1` lines.
pub fn write_text(mut out: impl Write, cells: &[Cell]) -> io::Result<()> {
    cells.iter().try_for_each(|&cell| write_line(&mut out, cell, ""))
}

/// Writes `seconds<TAB>±1<TAB>r|d` lines, given each cell and whether it is real.
pub fn write_defended(
    mut out: impl Write,
    cells: impl IntoIterator<Item = (Cell, bool)>,
) -> io::Result<()> {
    let mark = |real| if real { "\tr" } else { "\td" };
    cells.into_iter().try_for_each(|(cell, real)| write_line(&mut out, cell, mark(real)))
}

fn write_line(out: &mut impl Write, cell: Cell, mark: &str) -> io::Result<()> {
    let (seconds, micros) = (cell.time().0 / 1_000_000, cell.time().0 % 1_000_000);
    writeln!(out, "{seconds}.{micros:06}\t{}{mark}", cell.direction().sign())
}
