//! The list of sites to visit.

use std::collections::BTreeMap;

use mockingbird_schema::Site;
use mockingbird_traces::table::{Table, column};
use url::{Host, Url};

const SEPARATORS: [char; 3] = [',', ';', '\t'];
/// What a table's first row calls the column of sites.
const HEADINGS: &[&str] = &[
    "url",
    "urls",
    "domain",
    "domains",
    "host",
    "hosts",
    "hostname",
    "hostnames",
    "origin",
    "origins",
    "website",
    "websites",
    "site",
    "sites",
];
/// Leaves room in a file's name for the visit's number and marks.
const LONGEST_NAME: usize = 220;

/// Sites in the order of their list, each with its pages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SiteList(pub(crate) Vec<(Site, Vec<Url>)>);

/// Why a list cannot be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ListError {
    /// A line names no page.
    #[error("line {line}: {text:?} {cause}")]
    Line {
        /// Its number, from 1.
        line: usize,
        /// Its start.
        text: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A line is too long, or has a quote that is not closed.
    #[error("{0}")]
    Table(String),
    /// Every line is blank or a comment.
    #[error("it lists no site")]
    Empty,
}

impl ListError {
    /// What to do next, in a sentence or two.
    pub fn advice(&self) -> &'static str {
        "Give one host name or URL on each line."
    }
}

impl SiteList {
    /// Reads a host name or URL from each line, or from a table's column with a heading such as
    /// `domain` or `url`. A rank before it, quotes, blank lines and `#` comments are passed over.
    /// A host name alone stands for its HTTPS front page.
    pub fn parse(bytes: &[u8]) -> Result<Self, ListError> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let mut sites = Vec::<(Site, Vec<Url>)>::new();
        let (mut table, mut positions, mut place) = (Table::new(&text), BTreeMap::new(), None);
        while let Some(line) =
            table.next_line().map_err(|fault| ListError::Table(fault.to_string()))?
        {
            if line.fields.is_empty() {
                continue;
            }
            let is_first = sites.is_empty() && line.fields.iter().all(|field| page(field).is_err());
            if is_first && let Some(named) = column(&line.fields, HEADINGS, &[]) {
                // Under a lone heading, a comma is part of a URL.
                place = (line.fields.len() > 1).then_some(named);
                continue;
            }
            let field = place.and_then(|at| line.fields.get(at)).filter(|field| !field.is_empty());
            let entry = entry(field.unwrap_or(&line.text));
            let (site, page) = page(entry).map_err(|cause| ListError::Line {
                line: line.number,
                text: entry.chars().take(80).collect(),
                cause,
            })?;
            let position = *positions.entry(site.clone()).or_insert(sites.len());
            match sites.get_mut(position) {
                Some((_, pages)) if pages.contains(&page) => {}
                Some((_, pages)) => pages.push(page),
                None => sites.push((site, vec![page])),
            }
        }
        if sites.is_empty() { Err(ListError::Empty) } else { Ok(Self(sites)) }
    }

    /// Each page, with its site.
    pub fn pages(&self) -> impl Iterator<Item = (&Site, &Url)> {
        self.0.iter().flat_map(|(site, pages)| pages.iter().map(move |page| (site, page)))
    }
}

/// A line without its rank, and what a spreadsheet puts around it and its comment.
fn entry(line: &str) -> &str {
    let is_wrapping = |c: char| c.is_whitespace() || SEPARATORS.contains(&c) || c == '"';
    let line = line.split(" #").next().unwrap_or(line).trim_matches(is_wrapping);
    let after_rank = line.trim_start_matches(|c: char| c.is_ascii_digit());
    if after_rank.starts_with(is_wrapping) { after_rank.trim_matches(is_wrapping) } else { line }
}

fn page(entry: &str) -> Result<(Site, Url), String> {
    if entry.contains(char::REPLACEMENT_CHARACTER) {
        return Err("is not UTF-8".into());
    }
    if entry.contains(char::is_whitespace) {
        return Err("has more than one word".into());
    }
    let has_scheme = entry.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'));
    let url = if has_scheme { Url::parse(entry) } else { Url::parse(&format!("https://{entry}")) };
    let url = url.map_err(|cause| format!("is no host name or URL: {cause}"))?;
    if !matches!(url.scheme(), "https" | "http") {
        return Err("is not an http or https URL".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("has a user name".into());
    }
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let is_host = match url.host() {
        Some(Host::Domain(name)) => {
            let name = name.trim_end_matches('.');
            name.split('.').all(is_label) && (has_scheme || name.contains('.'))
        }
        // `Url` reads a stray number as an address.
        Some(Host::Ipv4(address)) => entry.contains(&address.to_string()),
        _ => true,
    };
    let site = url.as_str().parse::<Site>().ok().filter(|site| site.as_str().len() <= LONGEST_NAME);
    Ok((site.filter(|_| is_host).ok_or("is no host name or URL")?, url))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "example.org\nhttp://my-site.example:8080/a,b#top\n";

    fn pages(list: &str) -> Vec<String> {
        let list = SiteList::parse(list.as_bytes()).unwrap();
        list.pages().map(|(site, url)| format!("{site} {url}")).collect()
    }

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        assert_eq!(
            pages(CLEAN),
            [
                "example.org https://example.org/",
                "my-site.example http://my-site.example:8080/a,b#top"
            ]
        );
        let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved = [
            CLEAN.replace('\n', "\r\n"),
            CLEAN.replace('\n', "\r"),
            format!("\u{feff}# Sites\n\n  {}", CLEAN.replace('\n', " # a note\n\n")),
            format!("URL\n{}", CLEAN.replace('\n', ";;\n;;\n")),
            format!(
                "sep=;\nRank;Site name;URL\n1;One;{}",
                CLEAN.replacen('\n', "\n2;Two, too;", 1)
            ),
            format!("{CLEAN}HTTPS://Example.org"),
            format!("1,{}", CLEAN.replacen('\n', "\n2\t", 1)),
            format!("origin;rank;note\n{}", CLEAN.replace('\n', ";1000;\"a; b\"\n")),
            "\"rank\",\"domain\"\n1,example.org\n\"2\",\"http://my-site.example:8080/a,b#top\""
                .into(),
        ];
        for bytes in saved.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(SiteList::parse(&bytes), SiteList::parse(CLEAN.as_bytes()), "{bytes:?}");
        }
    }

    #[test]
    fn pages_of_one_site_share_its_name() {
        assert_eq!(
            pages("a.example\nb.example\nwww.a.example/news"),
            [
                "a.example https://a.example/",
                "a.example https://www.a.example/news",
                "b.example https://b.example/"
            ]
        );
    }

    #[test]
    fn a_line_that_names_no_page_is_refused_by_its_number() {
        for (line, cause) in [
            ("file:///etc/passwd", "not an http or https URL"),
            ("javascript:alert(1)", "no host name"),
            ("--no-sandbox", "no host name"),
            ("a.example b.example", "more than one word"),
            ("a.example,b.example", "no host name"),
            ("me@a.example", "user name"),
            (".a.example", "no host name"),
            ("../a", "no host name"),
            ("42", "no host name"),
            ("\"b.example\nc.example", "quote is not closed"),
        ] {
            let error = SiteList::parse(format!("a.example\r\n\r\n{line}").as_bytes()).unwrap_err();
            let message = error.to_string();
            assert!(message.starts_with("line 3") && message.contains(cause), "{message}");
        }
        assert!(SiteList::parse(b"b\xfccher.example").unwrap_err().to_string().contains("UTF-8"));
        assert_eq!(SiteList::parse(b"# nothing\n"), Err(ListError::Empty));
    }
}
