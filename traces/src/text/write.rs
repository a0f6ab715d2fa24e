//! Writes the text format: `seconds<TAB>±1`, a line a cell.

use std::io::{self, Write};

use mockingbird_schema::{Cell, Micros, UnixTime};

use crate::timing::Clock;

/// Writes `cells` as `seconds<TAB>±1` lines. Times that would not be read back as seconds, such as
/// over an hour of them, get a comment that names the unit.
pub fn write_text(out: impl Write, cells: &[Cell]) -> io::Result<()> {
    write_dated(out, cells, UnixTime(0))
}

/// Like [`write_text`], in Unix time from `start`, so that the file tells when it was recorded.
pub fn write_dated(mut out: impl Write, cells: &[Cell], start: UnixTime) -> io::Result<()> {
    let mut clock = Clock::default();
    let times = cells.iter().try_for_each(|cell| clock.time(cell.time().as_secs_f64()).map(drop));
    if times.and(clock.finish()).is_err() {
        writeln!(out, "# time_s\tdirection")?;
    }
    let dated = |cell: &Cell| Cell::new(Micros::from_secs(start.0) + cell.time(), cell.direction());
    cells.iter().try_for_each(|cell| write_line(&mut out, dated(cell), ""))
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
