//! What the lines above the first row say about the columns, and the rows as they say.

use super::columns::{Columns, TIME};
use super::row::{Row, is_value};
use crate::error::excerpt;
use crate::table::{Line, Table, words};
use crate::timing::{date, number, unit_named};
use crate::{Fault, Format};

/// A title and a row of column names fit. More than that is prose.
const MOST_HEADER_LINES: usize = 5;
/// A licence's text is not searched to its end for the names of columns.
const MOST_COMMENTS_READ: usize = 100;
/// A line of more values than this holds a whole visit.
const MOST_VALUES: usize = 40;

/// Takes in the lines above the first row, and then turns each line into a row.
#[derive(Default)]
pub(super) struct Header {
    /// The number and text of each line that was taken for a title or for names.
    lines: Vec<(usize, String)>,
    columns: Option<Columns>,
    unit: Option<f64>,
    /// The format of the first row.
    began: Option<Format>,
}

impl Header {
    /// `None` for a line that is blank, a comment or part of the header.
    pub(super) fn row(&mut self, line: &Line) -> Result<Option<Row>, Fault> {
        if self.began.is_none() && self.takes(line)? || line.fields.is_empty() {
            return Ok(None);
        }
        let named = self.columns.as_mut().and_then(|columns| columns.row(line, self.began));
        let are_names_sure = |columns: &Columns| self.began.is_some() || columns.has_addresses();
        let row = match named {
            Some(row) => row?,
            None if self.columns.as_ref().is_some_and(are_names_sure) => {
                return Err(Fault::FieldCount(excerpt(line.text)));
            }
            None if line.fields.len() > MOST_VALUES => return Err(Fault::VisitInALine),
            None => {
                // The names were the words of a title.
                self.columns = None;
                // Tabs are doubled to align columns.
                let is_value = |field: &&str| !field.is_empty() || !line.text.contains('\t');
                let fields: Vec<_> = line.fields.iter().copied().filter(is_value).collect();
                Row::parse(&fields, line.text, self.began)?
            }
        };
        self.began.get_or_insert(row.format);
        Ok(Some(Row { unit: self.unit.or(row.unit), ..row }))
    }

    /// A text with words and no rows is no trace.
    pub(super) fn ensure_rows(mut self) -> Result<(), Fault> {
        match self.lines.pop().filter(|_| self.began.is_none()) {
            Some((line, text)) => Err(Fault::Columns(text).at_line(line)),
            None => Ok(()),
        }
    }

    fn takes(&mut self, line: &Line) -> Result<bool, Fault> {
        if line.fields.is_empty() {
            // numpy.savetxt writes the names of the columns as a comment.
            if line.number <= MOST_COMMENTS_READ
                && let Ok(Some(names)) = Table::new(line.comment.trim_matches('#')).next_line()
            {
                self.learn(&names);
            }
            return Ok(true);
        }
        // Below the names, a line with a number is a row, however damaged its other fields are.
        let is_named_row = self.columns.is_some()
            && !self.lines.is_empty()
            && line.fields.iter().any(|field| number(field).or_else(|| date(field)).is_some());
        if is_named_row || !is_header(&line.fields) {
            return Ok(false);
        }
        self.learn(line);
        self.lines.push((line.number, excerpt(line.text)));
        if self.lines.len() > MOST_HEADER_LINES {
            return Err(Fault::Columns(excerpt(line.text)));
        }
        Ok(true)
    }

    fn learn(&mut self, names: &Line) {
        // A comment such as "load time 4200 ms" has a value, and names no column.
        if names.fields.iter().any(|name| number(name).is_some()) {
            return;
        }
        let columns = Columns::named(&names.fields);
        let time_name = columns.iter().flat_map(|columns| words(&columns.names[columns.time]));
        // Spaces cut a name such as "time in ms" into fields.
        let words = words(names.text);
        let is_time = |word: &&String| TIME.contains(&word.as_str());
        let from_time = words.iter().skip_while(|word| !is_time(word) && words.len() > 1);
        let after_time = from_time.filter(|word| !is_time(word) && *word != "in").take(1);
        let unit = time_name.chain(after_time.cloned()).find_map(|word| unit_named(&word));
        self.unit = unit.or(self.unit);
        self.columns = columns.or(self.columns.take());
    }
}

/// Whether a line is a title or the names of columns, and not a damaged row.
fn is_header(fields: &[&str]) -> bool {
    let starts_as_number =
        |field: &str| field.trim_start_matches(['+', '-', '−', '.']).starts_with(char::is_numeric);
    match *fields {
        [first, ..] if starts_as_number(first) || is_value(first) => false,
        [only] => only.starts_with(char::is_alphabetic),
        [_, second] | [_, second, _] => !is_value(second),
        _ => !fields[1..].iter().all(|field| is_value(field)),
    }
}
