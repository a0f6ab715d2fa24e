//! Finds the TCP segment in a frame, however little of it was captured.

use std::net::{IpAddr, SocketAddr};

use etherparse::{EtherType, IpNumber, LaxNetSlice, LaxSlicedPacket};
use pcap_file::DataLink;

use super::Frame;
use crate::Fault;

const SYN: u8 = 0x02;
const ACK: u8 = 0x10;

pub(super) enum Packet {
    Tcp {
        from: SocketAddr,
        to: SocketAddr,
        opens: bool,
        segment: Segment,
    },
    /// TCP of this length, cut off before the sequence number.
    CutOff(u32),
    Other,
}

pub(crate) struct Segment {
    pub(crate) sequence: u32,
    /// Header and payload, by the IP header.
    pub(crate) length: u32,
    /// Unknown if the capture ends before it, as it does for IPv6 at a snap length of 64.
    pub(crate) header_length: Option<u32>,
    pub(crate) starts_tls_handshake: bool,
}

pub(super) fn dissect(frame: &Frame) -> Result<Packet, Fault> {
    Ok(sliced(frame)?.and_then(|packet| tcp(&packet.net?, frame)).unwrap_or(Packet::Other))
}

/// The offsets are those of <https://www.tcpdump.org/linktypes.html>.
fn sliced<'a>(frame: &Frame<'a>) -> Result<Option<LaxSlicedPacket<'a>>, Fault> {
    let data = frame.data;
    let ip_at = |start| LaxSlicedPacket::from_ip(data.get(start..)?).ok();
    let cooked = |protocol_at, start| {
        let protocol = EtherType(u16::from_be_bytes(field(data, protocol_at)?));
        Some(LaxSlicedPacket::from_ether_type(protocol, data.get(start..)?))
    };
    Ok(match frame.link {
        DataLink::ETHERNET => LaxSlicedPacket::from_ethernet(data).ok(),
        DataLink::LINUX_SLL => cooked(14, 16),
        DataLink::LINUX_SLL2 => cooked(0, 20),
        DataLink::RAW | DataLink::IPV4 | DataLink::IPV6 => ip_at(0),
        DataLink::NULL | DataLink::LOOP => ip_at(4),
        other => return Err(Fault::LinkType(other.into())),
    })
}

fn tcp(net: &LaxNetSlice, frame: &Frame) -> Option<Packet> {
    let (source, destination, stated, headers): (IpAddr, IpAddr, _, _) = match net {
        LaxNetSlice::Ipv4(ip) => {
            let header = ip.header();
            let (source, destination) = (header.source_addr(), header.destination_addr());
            (source.into(), destination.into(), header.total_len(), header.slice().len())
        }
        LaxNetSlice::Ipv6(ip) => {
            let (header, extensions) = (ip.header(), ip.extensions().slice().len());
            let (source, destination) = (header.source_addr(), header.destination_addr());
            (source.into(), destination.into(), header.payload_length(), extensions)
        }
        LaxNetSlice::Arp(_) => return None,
    };
    let payload =
        net.ip_payload_ref().filter(|ip| ip.ip_number == IpNumber::TCP && !ip.fragmented)?;
    let tcp = payload.payload;
    let length = match stated {
        // With segmentation offload, the network card fills the length in after the capture.
        0 => frame.length.checked_sub((frame.data.len() - tcp.len()) as u32)?,
        _ => u32::from(stated).checked_sub(headers as u32)?,
    };
    // etherparse gives no TCP header unless all of its options were captured, so the few fields
    // that matter are taken from their places in RFC 9293, section 3.1.
    let Some(sequence) = field(tcp, 4).map(u32::from_be_bytes) else {
        return Some(Packet::CutOff(length));
    };
    let header_length = tcp.get(12).map(|offset| u32::from(offset >> 4) * 4);
    let record = header_length.and_then(|start| field(tcp, start as usize));
    // Change-cipher-spec and handshake records, of any version of TLS.
    let starts_tls_handshake = matches!(record, Some([20 | 22, 3, 0..=4]));
    Some(Packet::Tcp {
        from: SocketAddr::new(source, u16::from_be_bytes(field(tcp, 0)?)),
        to: SocketAddr::new(destination, u16::from_be_bytes(field(tcp, 2)?)),
        opens: tcp.get(13).is_some_and(|flags| flags & (SYN | ACK) == SYN),
        segment: Segment { sequence, length, header_length, starts_tls_handshake },
    })
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
