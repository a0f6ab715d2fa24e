//! Lines of fields, as programs and spreadsheets save them: traces, and the collector's site lists.

use std::io::{Cursor, SeekFrom};

use csv::{Position, Reader, ReaderBuilder, StringRecord};

use crate::Fault;
use crate::limits::LONGEST_LINE;

/// Commas come after the first two, since beside those a comma is a decimal mark.
const SEPARATORS: [u8; 5] = *b";\t,| ";
/// This many lines choose the separator.
const SAMPLE_LINES: usize = 40;
/// A quoted note may have line breaks. A quote that is open for longer was never closed.
const MOST_LINES_A_ROW: usize = 16;
/// What spreadsheets write for a value that they lost. These must not pass for comments.
const LOST_VALUES: &[&str] = &["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];

/// Reads a text row by row, with the separator that most of its first lines have.
pub struct Table<'t> {
    rest: &'t str,
    /// The number of the last line that was taken from the text.
    taken: usize,
    separator: u8,
    /// It is given one row at a time, since it knows neither trailing comments nor a limit.
    reader: Reader<Cursor<Vec<u8>>>,
    record: StringRecord,
}

/// One row of a table.
pub struct Line<'a> {
    /// Where it starts, from 1.
    pub number: usize,
    /// Its first line, without the comment.
    pub text: &'a str,
    /// What follows the `#` of a comment.
    pub comment: &'a str,
    /// Without quotes and padding, and without empty ones at the end.
    pub fields: Vec<&'a str>,
}

impl<'t> Table<'t> {
    /// A first line such as Excel's `sep=;` states the separator.
    pub fn new(text: &'t str) -> Self {
        let (first, after_first) = split_line(text);
        let (rest, taken, separator) = match first.trim_matches('"').as_bytes() {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', stated, ..] => (after_first, 1, *stated),
            _ => (text, 0, usual_separator(text)),
        };
        let mut builder = ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true);
        let reader = builder.from_reader(Cursor::default());
        Self { rest, taken, separator, reader, record: StringRecord::new() }
    }

    /// The next row, which has no fields if it is blank or a comment. A fault names its line.
    pub fn next_line(&mut self) -> Result<Option<Line<'_>>, Fault> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let (line, number) = (self.take_line(), self.taken);
        if line.len() > LONGEST_LINE {
            return Err(Fault::LineTooLong.at_line(number));
        }
        let (text, comment) = split_comment(line);
        self.reader.get_mut().get_mut().clear();
        let mut part = text;
        while !self.completes_record(part)? {
            if self.rest.is_empty() || self.taken - number == MOST_LINES_A_ROW {
                return Err(Fault::OpenQuote.at_line(number));
            }
            part = self.take_line();
        }
        let fields = self.record.iter().map(unwrapped);
        let mut fields: Vec<_> =
            fields.filter(|field| !field.is_empty() || self.separator != b' ').collect();
        while fields.pop_if(|field| field.is_empty()).is_some() {}
        // Files that were edited by hand mix spaces with their separator.
        if let [only] = *fields {
            fields = only.split_whitespace().map(unwrapped).collect();
        }
        Ok(Some(Line { number, text, comment, fields }))
    }

    fn take_line(&mut self) -> &'t str {
        let line;
        (line, self.rest) = split_line(self.rest);
        self.taken += 1;
        line
    }

    /// Adds a line to the row, and tells whether its quotes are closed.
    fn completes_record(&mut self, line: &str) -> std::io::Result<bool> {
        // The reader stops at the first line end, unless an open quote takes in both.
        let row = self.reader.get_mut().get_mut();
        row.extend(line.bytes().chain(*b"\n\n"));
        let length = row.len() as u64;
        self.reader.seek_raw(SeekFrom::Start(0), Position::new())?;
        let is_blank = !self.reader.read_record(&mut self.record)?;
        Ok(is_blank || self.reader.position().byte() < length)
    }
}

/// The place of a column, given the `names` in a header.
///
/// The first of `phrases` whose words are all in a name decides, and among such names the one with
/// the fewest words. If that leaves two, there is none. A name with a word in `except` never counts.
pub fn column(names: &[&str], phrases: &[&str], except: &[&str]) -> Option<usize> {
    let names: Vec<_> = names.iter().map(|name| words(name)).collect();
    let has = |at: usize, word: &str| names[at].iter().any(|own| own == word);
    let matching = |phrase: &&str| -> Vec<usize> {
        (0..names.len())
            .filter(|&at| phrase.split(' ').all(|word| has(at, word)))
            .filter(|&at| !except.iter().any(|word| has(at, word)))
            .collect()
    };
    let mut places = phrases.iter().map(matching).find(|places| !places.is_empty())?;
    let fewest = places.iter().map(|&at| names[at].len()).min()?;
    places.retain(|&at| names[at].len() == fewest);
    places.pop().filter(|_| places.is_empty())
}

/// The words of a name such as `Source IP`, `ip.src` or `packetSize`, in lower case.
pub(crate) fn words(name: &str) -> Vec<String> {
    let letters: Vec<_> = name.chars().collect();
    let starts_word = |a: char, b: char| a.is_lowercase() && b.is_uppercase();
    (letters.chunk_by(|&a, &b| a.is_alphabetic() && b.is_alphabetic() && !starts_word(a, b)))
        .filter(|word| word.iter().all(|letter| letter.is_alphabetic()))
        .map(|word| word.iter().flat_map(|letter| letter.to_lowercase()).collect())
        .collect()
}

/// The first line of `text` and the others, with any line ending.
pub(crate) fn split_line(text: &str) -> (&str, &str) {
    let end = text.bytes().position(|byte| matches!(byte, b'\n' | b'\r'));
    let (line, rest) = text.split_at(end.unwrap_or(text.len()));
    (line, rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or_default())
}

fn usual_separator(text: &str) -> u8 {
    let is_padding = |c: char| c.is_whitespace() || matches!(c, ',' | ';');
    let lines = text.split(['\n', '\r']).map(|line| split_comment(line).0.trim_matches(is_padding));
    let lines: Vec<_> = lines.filter(|line| !line.is_empty()).take(SAMPLE_LINES).collect();
    let is_usual = |&separator: &u8| {
        let has_it = |line: &&&str| unquoted(line).any(|(_, byte)| byte == separator);
        2 * lines.iter().filter(has_it).count() >= lines.len()
    };
    SEPARATORS.into_iter().find(is_usual).unwrap_or(b',')
}

/// A `#` within a word or within quotes starts no comment, as in a URL or Wireshark's `Dup ACK 7#1`.
fn split_comment(line: &str) -> (&str, &str) {
    // A spreadsheet puts quotes around a comment that has a separator.
    let whole_line = line.starts_with("\"#").then_some((0, 1));
    let starts_word = |at: usize| at == 0 || line.as_bytes()[at - 1].is_ascii_whitespace();
    let marks = unquoted(line).filter(|&(at, byte)| byte == b'#' && starts_word(at));
    let mut marks = whole_line.into_iter().chain(marks.map(|(at, _)| (at, at)));
    marks
        .find(|&(_, at)| !LOST_VALUES.iter().any(|lost| line[at..].starts_with(lost)))
        .map_or((line, ""), |(end, at)| (&line[..end], &line[at + 1..]))
}

/// The bytes of `line` that are outside quotes, with their places.
fn unquoted(line: &str) -> impl Iterator<Item = (usize, u8)> {
    let mut is_quoted = false;
    line.bytes().enumerate().filter(move |&(_, byte)| {
        is_quoted ^= byte == b'"';
        !is_quoted
    })
}

fn unwrapped(field: &str) -> &str {
    field.trim().trim_end_matches([',', ';']).trim_matches(['"', '\''])
}
