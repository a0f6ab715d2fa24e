//! Packet captures of the link between a client and its guards.

mod link;
mod segment;
mod stream;

use std::time::Duration;

use mockingbird_schema::Micros;
use pcap_file::DataLink;
use pcap_file::pcap::{PcapParseError, PcapParser, PcapTsResolution};
use pcap_file::pcapng::{Block, PcapNgParseError, PcapNgParser};

pub(crate) use self::link::Connections;
pub(crate) use self::segment::Segment;
use crate::finding::Content;
use crate::limits::LARGEST_FRAME;
use crate::{Fault, Format};

/// No visit is longer, and one wrong time would skew every pace that is fitted to the set.
const LONGEST_SPAN: Micros = Micros::from_secs(24 * 3600);

/// A packet as the capture holds it.
struct Frame<'a> {
    link: DataLink,
    time: Duration,
    /// Its length on the wire, of which `data` may be only the start.
    length: u32,
    data: &'a [u8],
}

pub(crate) fn parse_pcap(bytes: &[u8]) -> Result<Content, Fault> {
    let mut connections = Connections::default();
    let (mut rest, parser) = PcapParser::new(bytes).map_err(|cause| connections.damaged(cause))?;
    let header = parser.header();
    let tick = match header.ts_resolution {
        PcapTsResolution::MicroSecond => Duration::from_micros(1),
        PcapTsResolution::NanoSecond => Duration::from_nanos(1),
    };
    // The high bits may give the length of a frame check sequence.
    let link = DataLink::from(u32::from(header.datalink) & 0xffff);
    while !rest.is_empty() {
        // The checked parser refuses packets over the snap length, which some tools write.
        let packet;
        (rest, packet) = match parser.next_raw_packet(rest) {
            Err(PcapParseError::IncompleteBuffer(needed, _)) if needed <= LARGEST_FRAME => break,
            other => other.map_err(|cause| connections.damaged(cause))?,
        };
        let time = Duration::from_secs(packet.ts_sec.into()) + tick * packet.ts_frac;
        connections.add(&Frame { link, time, length: packet.orig_len, data: &packet.data })?;
    }
    content(connections, rest)
}

pub(crate) fn parse_pcapng(bytes: &[u8]) -> Result<Content, Fault> {
    let mut connections = Connections::default();
    let (mut rest, mut parser) =
        PcapNgParser::new(bytes).map_err(|cause| connections.damaged(cause))?;
    // Each interface has a link type of its own, and only the Tor link's must be known.
    let mut unknown_link = None;
    while !rest.is_empty() {
        let block;
        (rest, block) = match parser.next_block(rest) {
            Err(PcapNgParseError::IncompleteBuffer(needed, _)) if needed <= LARGEST_FRAME => break,
            other => other.map_err(|cause| connections.damaged(cause))?,
        };
        let (interface, time, length, data) = match &block {
            Block::EnhancedPacket(packet) => {
                (packet.interface_id, packet.timestamp, packet.original_len, &packet.data)
            }
            Block::Packet(packet) => {
                (packet.interface_id.into(), packet.timestamp, packet.original_len, &packet.data)
            }
            Block::SimplePacket(_) => return Err(Fault::UntimedPackets),
            _ => continue,
        };
        let interface = (parser.interfaces().get(interface as usize))
            .ok_or_else(|| connections.damaged("its interface is not described"))?;
        match connections.add(&Frame { link: interface.linktype, time, length, data }) {
            Err(fault @ Fault::LinkType(_)) => unknown_link = Some(fault),
            other => other?,
        }
    }
    let content = content(connections, rest)?;
    unknown_link.filter(|_| content.trace.is_empty()).map_or(Ok(content), Err)
}

/// Crawlers stop the capturing program by killing it, which leaves the last packet `unfinished`.
fn content(connections: Connections, unfinished: &[u8]) -> Result<Content, Fault> {
    let format = if unfinished.is_empty() { Format::Capture } else { Format::UnfinishedCapture };
    let content = Content::of(format, connections.into_cells()?);
    if content.trace.duration() > LONGEST_SPAN {
        return Err(Fault::CaptureSpan);
    }
    Ok(content)
}
