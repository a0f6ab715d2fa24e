//! Logs in which some lines are cells: WFDefProxy's, and that of a tor with circpad-sim's patch.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::row::Row;
use super::visit::Rows;
use crate::error::excerpt;
use crate::finding::Content;
use crate::table::{Line, split_line};
use crate::{Fault, Format};

const PROXY_MARK: &str = "[TRACE_LOG]";
const TOR_MARK: &str = "circpad_trace_event";
const STREAM_EVENT: &str = "connection_ap_handshake_send_begin";
/// Tor Browser asks this host for updates by itself.
const UPDATE_HOST: &str = "aus1.torproject.org";
/// Far more than tor builds while it starts and loads one page.
const MOST_CIRCUITS: usize = 1000;

/// The rows of one of tor's circuits, or all of WFDefProxy's.
#[derive(Default)]
struct Circuit {
    rows: Rows,
    events: usize,
    reaches_a_site: bool,
}

/// Its circuit, its format, and the fields that it would have in a file of its own.
type Event<'a> = (&'a str, Format, Vec<&'a str>);

/// For a file whose name does not tell. A log has many other lines before its first cell.
pub(crate) fn has_events(bytes: &[u8]) -> bool {
    is_log(&encoding_rs::UTF_8.decode(bytes).0)
}

pub(super) fn is_log(text: &str) -> bool {
    text.contains(PROXY_MARK) || text.contains(TOR_MARK)
}

/// Of tor's circuits, the visit is the longest that reaches a site by name, as in circpad-sim's
/// `torlog2circpadtrace.py`. The others fetch the directory, or wait unused.
pub(super) fn parse(mut rest: &str) -> Result<Content, Fault> {
    let (mut circuits, mut number) = (BTreeMap::<&str, Circuit>::new(), 0);
    while !rest.is_empty() {
        let text;
        ((text, rest), number) = (split_line(rest), number + 1);
        let mut add = || {
            let Some((circuit, format, fields)) = event_in(text)? else { return Ok(()) };
            let line = Line { number, text, comment: "", fields };
            if circuits.len() > MOST_CIRCUITS {
                return Err(Fault::SeveralVisits("client_circ_id".into()));
            }
            let circuit = circuits.entry(circuit).or_default();
            circuit.events += 1;
            circuit.reaches_a_site |= matches!(*line.fields, [_, STREAM_EVENT, host]
                if host != UPDATE_HOST && host.parse::<IpAddr>().is_err());
            let row = Row::parse(&line.fields, text, Some(format))?;
            if row.format != format {
                return Err(Fault::LogLine(excerpt(text)));
            }
            circuit.rows.add(row, &line)
        };
        add().map_err(|fault| fault.at_line(number))?;
    }
    let visit =
        circuits.into_values().max_by_key(|circuit| (circuit.reaches_a_site, circuit.events));
    let content = visit.ok_or(Fault::RelayLog)?.rows.into_content()?;
    let format = if content.format == Format::Circpad { Format::TorLog } else { content.format };
    Ok(Content { format, ..content })
}

/// The event at the client that a line logs, if any.
fn event_in(line: &str) -> Result<Option<Event<'_>>, Fault> {
    if let Some((_, values)) = line.split_once(PROXY_MARK) {
        return Ok(Some(("", Format::WfDefProxy, values.split_whitespace().take(4).collect())));
    }
    let Some((_, pairs)) = line.split_once(TOR_MARK) else { return Ok(None) };
    let values = |key| pairs.split_once(key).map_or("", |(_, rest)| rest).split_whitespace();
    if values(" source=").next() == Some("relay") {
        return Ok(None);
    }
    let fields = values(" timestamp=").take(1).chain(values(" event=").take(2)).collect();
    let circuit = values(" client_circ_id=").next().ok_or_else(|| Fault::LogLine(excerpt(line)))?;
    Ok(Some((circuit, Format::Circpad, fields)))
}
