//! The columns of a table, found by their names.

use std::net::{IpAddr, SocketAddr};

use super::row::{Event, Row, size};
use crate::error::excerpt;
use crate::limits::LARGEST_FRAME;
use crate::table::{Line, column};
use crate::timing::date;
use crate::{Fault, Format};

// The dotted names of tshark's fields, such as `frame.time_epoch` and `tcp.len`, count as words.
pub(super) const TIME: &[&str] =
    &["time epoch", "frame time", "timestamp", "time", "datetime", "ts", "t"];
const OTHER_TIME: &[&str] = &["elapsed", "date", "seconds", "s", "ms", "us", "ns"];
const NO_TIME: &[&str] = &["delta", "live", "options"];
const DIRECTION: &[&str] = &["direction", "dir"];
const OUTGOING: &[&str] = &["outgoing", "outbound"];
const INCOMING: &[&str] = &["ingoing", "incoming", "inbound"];
const SIZE: &[&str] =
    &["tcp len", "tcp length", "payload len", "frame len", "len", "length", "size", "bytes"];
const NO_SIZE: &[&str] = &["cap", "hdr", "header", "udp", "win", "window"];
const SOURCE: &[&str] = &["ip src", "source ip", "src", "source", "srcip", "saddr"];
const DESTINATION: &[&str] =
    &["ip dst", "destination ip", "dst", "destination", "dest", "dstip", "daddr"];
const NO_ADDRESS: &[&str] = &["eth", "mac", "port"];
const SOURCE_PORT: &[&str] = &["srcport", "src port", "source port", "sport"];
const DESTINATION_PORT: &[&str] =
    &["dstport", "dst port", "destination port", "dest port", "dport"];
/// A table with one of these has a row for each cell, and a length in it is the payload's.
const OF_A_CELL: &[&str] = &["cellid", "cell id", "command"];
const VISIT: &[&str] = &["exampleid", "example id", "traceid", "trace id", "visit", "instance"];
const SITE: &[&str] = &["site", "website", "label"];

/// The places of the columns that matter.
pub(super) struct Columns {
    pub(super) names: Vec<String>,
    pub(super) time: usize,
    direction: Option<usize>,
    /// If that column is one of true and false, whether true means incoming.
    is_true_incoming: Option<bool>,
    size: Option<usize>,
    ends: Option<[End; 2]>,
    sequence: Option<usize>,
    info: Option<usize>,
    /// The columns that tell visits apart, each with its first value.
    labels: Vec<(usize, Option<String>)>,
}

/// tshark has one field for each version of IP, and leaves the other empty.
struct End {
    addresses: [usize; 2],
    port: Option<usize>,
}

impl Columns {
    /// `None` unless the names point to a time, and to a direction or a size.
    pub(super) fn named(names: &[&str]) -> Option<Self> {
        let find = |phrases| column(names, phrases, &[]);
        let time = column(names, TIME, NO_TIME).or_else(|| column(names, OTHER_TIME, NO_TIME))?;
        let kinds = [(DIRECTION, None), (INCOMING, Some(true)), (OUTGOING, Some(false))];
        let (direction, is_true_incoming) =
            kinds.into_iter().find_map(|(phrases, flag)| Some((find(phrases)?, flag))).unzip();
        let has_cells = direction.is_some() && find(OF_A_CELL).is_some();
        let size = column(names, SIZE, NO_SIZE).filter(|_| !has_cells);
        direction.or(size)?;
        let end = |address, address_6, port| {
            let address = column(names, address, NO_ADDRESS)?;
            let addresses = [address, column(names, address_6, NO_ADDRESS).unwrap_or(address)];
            Some(End { addresses, port: column(names, port, &["udp"]) })
        };
        let ends = end(SOURCE, &["ipv src"], SOURCE_PORT).zip(end(
            DESTINATION,
            &["ipv dst"],
            DESTINATION_PORT,
        ));
        let labels = [find(VISIT), find(SITE)].into_iter().flatten().filter(|&at| at != time);
        Some(Self {
            names: names.iter().map(|&name| name.to_owned()).collect(),
            time,
            direction,
            is_true_incoming: is_true_incoming.flatten(),
            size,
            ends: ends.filter(|_| direction.is_none()).map(Into::into),
            sequence: find(&["tcp seq"]),
            info: find(&["info"]),
            labels: labels.map(|at| (at, None)).collect(),
        })
    }

    /// Whether its rows are packets between addresses. No title has such words by chance.
    pub(super) fn has_addresses(&self) -> bool {
        self.ends.is_some()
    }

    /// `None` for a line that the names do not match.
    pub(super) fn row(&mut self, line: &Line, began: Option<Format>) -> Option<Result<Row, Fault>> {
        let (mut fields, count) = (line.fields.clone(), self.names.len());
        // Unless told to, tshark puts no quotes around the commas of a date or of its Info.
        let joined = |at: usize| format!("{} {}", line.fields[at - 1], line.fields[at]);
        let split_date = (1..fields.len()).take_while(|_| fields.len() > count);
        let split_date =
            split_date.map(|at| (at, joined(at))).find(|(_, text)| date(text).is_some());
        if let Some((at, date)) = &split_date {
            fields.splice(at - 1..=*at, [&**date]);
        }
        let fits = match self.ends {
            Some(_) => fields.len() <= count || self.info == Some(count - 1),
            None => {
                (self.time.max(self.direction.max(self.size)?) + 1..=count).contains(&fields.len())
            }
        };
        fields.resize(count, "");
        fits.then(|| self.select(&fields, line, began))
    }

    fn select(
        &mut self,
        fields: &[&str],
        line: &Line,
        began: Option<Format>,
    ) -> Result<Row, Fault> {
        for (at, first) in &mut self.labels {
            if first.get_or_insert_with(|| fields[*at].to_owned()) != fields[*at] {
                return Err(Fault::SeveralVisits(excerpt(&self.names[*at])));
            }
        }
        let field = |at: Option<usize>| at.map(|at| fields[at]);
        let Some([source, destination]) = &self.ends else {
            let direction = field(self.direction).map(|word| self.sign(word));
            let mark = fields
                .get(2)
                .copied()
                .filter(|&third| Some(third) != direction && matches!(third, "r" | "d"));
            let usual = [Some(fields[self.time]), direction, field(self.size).or(mark)];
            return Row::parse(&usual.into_iter().flatten().collect::<Vec<_>>(), line.text, began);
        };
        let sequence = field(self.sequence).and_then(|sequence| sequence.parse().ok());
        let is_repeat = sequence.is_none()
            && field(self.info).is_some_and(|info| info.contains("Retransmission"));
        // Any packet has a length, but only one of TCP has `tcp.len`.
        let is_of_tcp = |at: usize| self.names[at].starts_with("tcp");
        let size_column = self.size.filter(|&at| !(is_of_tcp(at) && fields[at].is_empty()));
        let bytes = field(size_column).filter(|_| !is_repeat);
        let event = match (bytes, source.of(fields)?) {
            (Some(bytes), Some(from)) if let Some(to) = destination.of(fields)? => {
                // Offloading makes frames that are longer than any packet.
                let frame = bytes.parse().ok().filter(|&bytes| bytes <= LARGEST_FRAME as u32);
                Event::Segment { from, to, sequence, bytes: frame.map_or_else(|| size(bytes), Ok)? }
            }
            _ => Event::Other,
        };
        Row::timed(fields[self.time], Format::PacketTable, event)
    }

    /// A word for a direction as 1 or -1, and anything else as it is.
    fn sign<'a>(&self, field: &'a str) -> &'a str {
        let is_incoming = match (&*field.to_ascii_lowercase(), self.is_true_incoming) {
            ("true" | "yes" | "1", Some(is_incoming)) => is_incoming,
            ("false" | "no" | "0", Some(is_incoming)) => !is_incoming,
            ("in" | "incoming" | "inbound" | "recv" | "received" | "down", _) => true,
            ("out" | "outgoing" | "outbound" | "send" | "sent" | "up", _) => false,
            _ => return field,
        };
        if is_incoming { "-1" } else { "1" }
    }
}

impl End {
    /// `None` for a packet that is not TCP, which has an Ethernet address, or no address or port.
    fn of(&self, fields: &[&str]) -> Result<Option<SocketAddr>, Fault> {
        let address = self.addresses.map(|at| fields[at]).into_iter().max().unwrap_or_default();
        let port = self.port.map_or("0", |at| fields[at]);
        match (address.parse::<IpAddr>(), size(port)) {
            _ if port.is_empty() || address.is_empty() => Ok(None),
            (Ok(address), Ok(port)) => Ok(Some((address, port as u16).into())),
            (Err(_), _) if address.contains(':') => Ok(address.parse().ok()),
            (Err(_), _) => Err(Fault::Address(excerpt(address))),
            (_, Err(_)) => Err(Fault::Address(excerpt(port))),
        }
    }
}
