//! Splits a line into fields, whichever separator it was saved with.

use std::ops::Deref;

/// A line with this many is read no further.
const MOST_FIELDS: usize = 16;
/// What spreadsheets write for a value that they lost. These must not pass for comments.
const LOST_VALUES: &[&str] = &["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];

/// The fields of a line, without quotes, padding and comments.
pub(super) struct Fields<'a> {
    pub(super) line: &'a str,
    fields: [&'a str; MOST_FIELDS],
    count: usize,
}

impl<'a> Fields<'a> {
    pub(super) fn of(line: &'a str) -> Self {
        let is_padding = |c: char| c.is_whitespace() || matches!(c, ',' | ';');
        let line = without_comment(line);
        let line = line.trim_start().trim_end_matches(is_padding);
        // Commas come after the others, since beside those a comma is a decimal mark.
        match [';', '\t', ','].into_iter().find(|&separator| line.contains(separator)) {
            Some('\t') => Self::collect(line, line.split('\t').filter(|field| !field.is_empty())),
            Some(separator) => Self::collect(line, line.split(separator)),
            None => Self::collect(line, line.split_whitespace()),
        }
    }

    pub(super) fn collect(line: &'a str, parts: impl Iterator<Item = &'a str>) -> Self {
        let mut split = Self { line, fields: [""; MOST_FIELDS], count: 0 };
        for (field, part) in split.fields.iter_mut().zip(parts) {
            *field = part.trim().trim_end_matches(',').trim_matches('"');
            split.count += 1;
        }
        split
    }
}

impl<'a> Deref for Fields<'a> {
    type Target = [&'a str];

    fn deref(&self) -> &[&'a str] {
        &self.fields[..self.count]
    }
}

fn without_comment(line: &str) -> &str {
    let (values, comment) = line.split_at(line.find('#').unwrap_or(line.len()));
    if LOST_VALUES.iter().any(|lost| comment.starts_with(lost)) { line } else { values }
}

pub(super) fn number(field: &str) -> Option<f64> {
    let with_decimal_comma = || fast_float2::parse(field.replacen(',', ".", 1));
    fast_float2::parse(field).or_else(|_| with_decimal_comma()).ok()
}
