//! Picks the Tor links out of a capture's connections, and finds the client's end of each.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};

use mockingbird_schema::{Cell, Direction, Micros};

use super::Frame;
use super::segment::{Packet, Segment, dissect};
use super::stream::{Arrival, Delivery, Stream};
use crate::Fault;
use crate::cell_count::{Batch, SMALLEST_FULL_SEGMENT, cells_by_segment, cells_of, is_telltale};

const USUAL_OR_PORT: u16 = 9001;
const HTTPS_PORT: u16 = 443;
/// Where Linux starts; other systems start higher.
const FIRST_EPHEMERAL_PORT: u16 = 32768;

/// The TCP connections of a capture.
#[derive(Default)]
pub(crate) struct Connections {
    current: BTreeMap<[SocketAddr; 2], Connection>,
    /// Those whose addresses and ports a later connection took over.
    replaced: Vec<([SocketAddr; 2], Connection)>,
    packets: usize,
    cut_off_bytes: u64,
}

#[derive(Default)]
struct Connection {
    /// The end that sent the first SYN, and its sequence number.
    opening: Option<(SocketAddr, u32)>,
    /// What each end sent.
    streams: [Stream; 2],
}

/// One end of a connection, with what it sent.
struct End {
    address: SocketAddr,
    opened: bool,
    sent: Vec<Delivery>,
}

impl Connections {
    pub(super) fn add(&mut self, frame: &Frame) -> Result<(), Fault> {
        match dissect(frame)? {
            Packet::Tcp { from, to, opens, segment } => {
                self.add_segment(frame.time.into(), from, to, opens, segment);
                return Ok(());
            }
            Packet::CutOff(length) => self.cut_off_bytes += u64::from(length),
            Packet::Other => {}
        }
        self.packets += 1;
        Ok(())
    }

    pub(crate) fn add_segment(
        &mut self,
        time: Micros,
        from: SocketAddr,
        to: SocketAddr,
        opens: bool,
        segment: Segment,
    ) {
        self.packets += 1;
        let ends = [from.min(to), from.max(to)];
        let connection = self.current.entry(ends).or_default();
        let opening = Some((from, segment.sequence));
        if opens && connection.opening != opening {
            let fresh = Connection { opening, ..Connection::default() };
            self.replaced.push((ends, std::mem::replace(connection, fresh)));
        }
        let arrival = Arrival { time, packet: self.packets };
        connection.streams[usize::from(from > to)].push(arrival, segment);
    }

    /// The fault for a packet that could not be parsed after those that were added.
    pub(super) fn damaged(&self, cause: impl Display) -> Fault {
        Fault::Capture(self.packets + 1, cause.to_string())
    }

    /// The cells of all Tor links together.
    pub(crate) fn into_cells(self) -> Result<Vec<Cell>, Fault> {
        let connections = self.replaced.into_iter().chain(self.current);
        let (links, others): (Vec<_>, Vec<_>) = connections
            .map(|(addresses, connection)| connection.client_and_server(addresses))
            .filter(|ends| ends.iter().any(|end| !end.sent.is_empty()))
            .partition(is_tor_link);
        if self.cut_off_bytes > links.iter().flatten().map(End::bytes).sum() {
            return Err(Fault::SnapLength);
        }
        if links.is_empty() && !others.is_empty() {
            return Err(Fault::NoTorLink);
        }
        ensure_one_client(&links)?;
        let mut batches: Vec<_> = (links.iter())
            .flat_map(|[client, guard]| {
                client.batches(Direction::Outgoing).chain(guard.batches(Direction::Incoming))
            })
            .collect();
        batches.sort_by_key(|&(arrival, _)| arrival);
        cells_of(&batches.into_iter().map(|(_, batch)| batch).collect::<Vec<_>>())
    }
}

impl Connection {
    fn client_and_server(self, addresses: [SocketAddr; 2]) -> [End; 2] {
        let mut ends = [0, 1].map(|side| End {
            address: addresses[side],
            opened: self.opening.is_some_and(|(opener, _)| opener == addresses[side]),
            sent: self.streams[side].deliveries(),
        });
        // Signs of a server, the surest first, for captures that begin after the handshake.
        ends.sort_by_key(|end| {
            let port = end.address.port();
            let listens = matches!(port, USUAL_OR_PORT | HTTPS_PORT);
            let is_public = !is_private(end.address.ip());
            (!end.opened, listens, is_public, port < FIRST_EPHEMERAL_PORT, end.bytes())
        });
        ends
    }
}

impl End {
    fn lengths(&self) -> impl Iterator<Item = u32> {
        self.sent.iter().map(|delivery| delivery.length)
    }

    fn bytes(&self) -> u64 {
        self.lengths().map(u64::from).sum()
    }

    fn batches(&self, direction: Direction) -> impl Iterator<Item = (Arrival, Batch)> {
        let counts = cells_by_segment(&self.lengths().collect::<Vec<_>>());
        self.sent.iter().zip(counts).map(move |(&Delivery { arrival, .. }, cells)| {
            (arrival, Batch { time: arrival.time, direction, cells })
        })
    }
}

/// Ports say little, since guards listen on any, and on 443 most of all. But a client's writes are
/// short, so that they keep the exact length of their cells.
fn is_tor_link([client, server]: &[End; 2]) -> bool {
    let telltale = |end: &End| end.lengths().filter(|&length| is_telltale(length)).count();
    let mostly_cells = |end: &End| {
        let short = end.lengths().filter(|&length| length < SMALLEST_FULL_SEGMENT).count();
        telltale(end) * 3 >= short
    };
    let fewest = if server.address.port() == USUAL_OR_PORT { 1 } else { 2 };
    let speaker = if client.sent.is_empty() { server } else { client };
    telltale(speaker) > 0 && telltale(client) + telltale(server) >= fewest && mostly_cells(speaker)
}

/// A client has at most one address of each family.
fn ensure_one_client(links: &[[End; 2]]) -> Result<(), Fault> {
    let mut clients: Vec<_> = links.iter().map(|[client, _]| client.address.ip()).collect();
    clients.sort_unstable();
    match clients.array_windows().find(|[a, b]| a != b && a.is_ipv4() == b.is_ipv4()) {
        Some(&[one, other]) => Err(Fault::SeveralClients(one, other)),
        None => Ok(()),
    }
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_private(),
        IpAddr::V6(address) => address.is_unique_local(),
    }
}
