//! What the lines above the first row say about the columns.

use super::fields::{Fields, number};
use super::row::is_value;
use crate::timing::{NANOSECOND, SECOND};

const TIME_NAMES: &[&str] = &["t", "time", "timestamp", "ts"];
const DIRECTION_NAMES: &[&str] = &["dir", "direction"];
const SIZE_NAMES: &[&str] = &["bytes", "len", "length", "size"];

/// The places of the columns that matter, in a table that has others or another order.
pub(super) struct Columns {
    count: usize,
    places: Vec<usize>,
}

impl Columns {
    /// `None` unless the names point to one time and one direction or size, in unusual places.
    pub(super) fn rearranged(names: &Fields) -> Option<Self> {
        let place = |known: &[&str]| {
            let is_known = |name: &str| words(name).iter().any(|word| known.contains(&&**word));
            let mut places = (0..names.len()).filter(|&at| is_known(names[at]));
            places.next().filter(|_| places.next().is_none())
        };
        let places = [Some(place(TIME_NAMES)?), place(DIRECTION_NAMES), place(SIZE_NAMES)];
        let places: Vec<_> = places.into_iter().flatten().collect();
        let is_usual = places.iter().copied().eq(0..names.len());
        (places.len() > 1 && !is_usual).then_some(Self { count: names.len(), places })
    }

    /// `None` for a row that the names do not match, as when they were words of a title.
    pub(super) fn select<'a>(&self, row: &Fields<'a>) -> Option<Fields<'a>> {
        let selected = || Fields::collect(row.line, self.places.iter().map(|&at| row[at]));
        (row.len() == self.count).then(selected)
    }
}

/// Whether a line is a title or the names of columns, and not a damaged row.
pub(super) fn is_header(fields: &Fields) -> bool {
    let starts_as_number =
        |field: &str| field.trim_start_matches(['+', '-', '−', '.']).starts_with(char::is_numeric);
    match **fields {
        [first, ..] if starts_as_number(first) || is_value(first) => false,
        [only] => only.starts_with(char::is_alphabetic),
        [_, second] | [_, second, _] => !is_value(second),
        _ => true,
    }
}

/// The microseconds in the unit that a column's name such as `time_ms` or `Time (ns)` gives.
pub(super) fn stated_unit(names: &Fields) -> Option<f64> {
    // A comment such as "load time 4200 ms" has a value, and names no column.
    if names.iter().any(|name| number(name).is_some()) {
        return None;
    }
    let words = words(names.line);
    let is_time = |word: &String| TIME_NAMES.contains(&&**word);
    let from_time = &words[words.iter().position(is_time).unwrap_or(0)..];
    match &**from_time.iter().find(|word| !is_time(word) && *word != "in")? {
        "s" | "sec" | "secs" | "seconds" => Some(SECOND),
        "ms" | "millis" | "milliseconds" => Some(1e3),
        "us" | "µs" | "μs" | "micros" | "microseconds" => Some(1.0),
        "ns" | "nanos" | "nanoseconds" => Some(NANOSECOND),
        _ => None,
    }
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}
