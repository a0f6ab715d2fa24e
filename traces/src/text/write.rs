//! Writes the text format: `seconds<TAB>±1`, a line a cell.

use std::io::{self, Write};

use mockingbird_schema::Cell;

use crate::timing::LONGEST_IN_ASSUMED_SECONDS;

/// Writes `cells` as `seconds<TAB>±1` lines. Over an hour of them get a comment that names the
/// unit, without which they would not be read back.
pub fn write_text(mut out: impl Write, cells: &[Cell]) -> io::Result<()> {
    if cells.last().is_some_and(|cell| cell.time() > LONGEST_IN_ASSUMED_SECONDS) {
        writeln!(out, "# time_s\tdirection")?;
    }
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
