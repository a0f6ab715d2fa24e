use std::net::SocketAddr;
use std::time::Duration;

use etherparse::PacketBuilder;
use mockingbird_schema::Direction;
use pcap_file::DataLink;
use pcap_file::pcap::{PcapHeader, PcapPacket, PcapWriter};
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketBlock;
use pcap_file::pcapng::blocks::interface_description::InterfaceDescriptionBlock;

use super::*;

/// Microseconds and an IP packet.
type Packet = (u64, Vec<u8>);

const IPV4: [&str; 2] = ["192.0.2.9:50000", "198.51.100.1:443"];
const IPV6: [&str; 2] = ["[2001:db8::9]:50000", "[2001:db8::1]:8443"];
const WHOLE: usize = usize::MAX;

struct Connection {
    ends: [SocketAddr; 2],
    sequences: [u32; 2],
    packets: Vec<Packet>,
}

impl Connection {
    /// The server's sequence numbers soon wrap.
    fn new(ends: [&str; 2]) -> Self {
        let ends = ends.map(|end| end.parse().unwrap());
        Self { ends, sequences: [1000, u32::MAX - 3000], packets: Vec::new() }
    }

    fn segment(&mut self, time: u64, side: usize, payload: &[u8], syn: bool) {
        let (from, to) = (self.ends[side], self.ends[1 - side]);
        let ip = match (from, to) {
            (SocketAddr::V4(a), SocketAddr::V4(b)) => {
                PacketBuilder::ipv4(a.ip().octets(), b.ip().octets(), 64)
            }
            (SocketAddr::V6(a), SocketAddr::V6(b)) => {
                PacketBuilder::ipv6(a.ip().octets(), b.ip().octets(), 64)
            }
            _ => panic!("mixed families"),
        };
        let tcp = ip
            .tcp(from.port(), to.port(), self.sequences[side], 1000)
            .options_raw(&[1; 12])
            .unwrap();
        let mut packet = Vec::new();
        if syn { tcp.syn() } else { tcp.ack(0) }.write(&mut packet, payload).unwrap();
        self.packets.push((time, packet));
        self.sequences[side] =
            self.sequences[side].wrapping_add(payload.len() as u32 + u32::from(syn));
    }

    fn send(&mut self, time: u64, side: usize, bytes: &[u8]) {
        for payload in bytes.chunks(1448) {
            self.segment(time, side, payload, false);
            self.segment(time, 1 - side, &[], false);
        }
    }

    /// A TLS 1.2 record for each cell.
    fn carry(mut self, cells: &[Cell]) -> Vec<Packet> {
        for cell in cells {
            self.send(
                cell.time().0,
                usize::from(cell.direction() == Direction::Incoming),
                &[23; 543],
            );
        }
        self.packets
    }
}

fn frame(link: DataLink, ip: &[u8]) -> Vec<u8> {
    let protocol: &[u8] = if ip[0] >> 4 == 4 { &[0x08, 0x00] } else { &[0x86, 0xdd] };
    match link {
        DataLink::ETHERNET => [&[0; 12], protocol, ip].concat(),
        DataLink::LINUX_SLL => [&[0; 14], protocol, ip].concat(),
        DataLink::LINUX_SLL2 => [protocol, &[0; 18], ip].concat(),
        DataLink::NULL => [&[2, 0, 0, 0], ip].concat(),
        _ => ip.to_vec(),
    }
}

fn frames(link: DataLink, snap: usize, packets: &[Packet]) -> Vec<(Duration, u32, Vec<u8>)> {
    let captured = |(time, ip): &Packet| {
        let frame = frame(link, ip);
        let time = Duration::from_secs(1_700_000_000) + Duration::from_micros(*time);
        (time, frame.len() as u32, frame[..frame.len().min(snap)].to_vec())
    };
    packets.iter().map(captured).collect()
}

fn pcap(link: DataLink, snap: usize, packets: &[Packet]) -> Vec<u8> {
    let header = PcapHeader { datalink: link, ..PcapHeader::default() };
    let mut out = PcapWriter::with_header(Vec::new(), header).unwrap();
    for (time, length, data) in frames(link, snap, packets) {
        out.write_packet(&PcapPacket::new(time, length, data).unwrap()).unwrap();
    }
    out.into_inner()
}

fn pcapng(link: DataLink, snap: usize, packets: &[Packet]) -> Vec<u8> {
    let mut out = PcapNgWriter::new(Vec::new()).unwrap();
    out.write_pcapng_block(InterfaceDescriptionBlock::new(link, 0)).unwrap();
    for (timestamp, original_len, data) in frames(link, snap, packets) {
        let (data, options) = (data.into(), Vec::new());
        let block = EnhancedPacketBlock { interface_id: 0, timestamp, original_len, data, options };
        out.write_pcapng_block(block).unwrap();
    }
    out.into_inner()
}

fn ethernet(packets: &[Packet]) -> Vec<u8> {
    pcap(DataLink::ETHERNET, WHOLE, packets)
}

fn web_traffic() -> Vec<Packet> {
    let mut web = Connection::new(["192.0.2.9:50002", "203.0.113.5:443"]);
    for (round, request) in [517, 80, 543, 310, 99, 1200].into_iter().enumerate() {
        web.send(round as u64 * 1000, 0, &vec![23; request]);
        web.send(round as u64 * 1000, 1, &vec![23; 90_000]);
    }
    web.packets
}

#[test]
fn every_kind_of_capture_gives_the_same_visit() {
    use DataLink::{ETHERNET, LINUX_SLL, LINUX_SLL2, NULL, RAW};
    for ends in [IPV4, IPV6] {
        let packets = Connection::new(ends).carry(&page());
        for link in [ETHERNET, LINUX_SLL, LINUX_SLL2, NULL, RAW] {
            for snap in [WHOLE, 64] {
                for capture in [pcap(link, snap, &packets), pcapng(link, snap, &packets)] {
                    if (ends, link, snap) == (IPV6, LINUX_SLL2, 64) {
                        assert_refused(capture, "use a snap length of 96");
                    } else {
                        assert!(trace_in(capture) == page(), "{ends:?} {link:?} {snap}");
                    }
                }
            }
        }
    }
}

#[test]
fn bursts_in_large_records_keep_their_sizes() {
    for overhead in [29, 22] {
        let mut link = Connection::new(IPV4);
        for (at, &cells) in page().bursts().iter().enumerate() {
            let bytes = cells * 514 + cells.div_ceil(7) * overhead;
            link.send(at as u64, at % 2, &vec![23; bytes as usize]);
        }
        assert_eq!(trace_in(pcap(DataLink::ETHERNET, 64, &link.packets)).bursts(), page().bursts());
    }
}

#[test]
fn several_links_are_joined_and_other_traffic_is_not() {
    let page = page();
    let (early, late) = page.split_at(page.len() / 2);
    let mut packets =
        [web_traffic(), Connection::new(IPV4).carry(early), Connection::new(IPV6).carry(late)]
            .concat();
    let mut lookup = Vec::new();
    let udp = PacketBuilder::ipv4([192, 0, 2, 9], [192, 0, 2, 1], 64).udp(5353, 53);
    udp.write(&mut lookup, &[0; 543]).unwrap();
    packets.push((5, lookup));
    packets.sort_by_key(|&(time, _)| time);
    assert_eq!(trace_in(ethernet(&packets)), page);
}

#[test]
fn retransmissions_count_once_and_losses_hold_nothing_up() {
    let mut packets = Connection::new(IPV4).carry(&page());
    let again: Vec<_> =
        packets.iter().step_by(3).map(|(time, ip)| (time + 9000, ip.clone())).collect();
    packets.extend(again);
    packets.sort_by_key(|&(time, _)| time);
    assert_eq!(trace_in(ethernet(&packets)), page());

    let mut packets = Connection::new(IPV4).carry(&page());
    packets.remove(2 * 20);
    let mut cells = page().to_vec();
    cells.remove(20);
    assert_eq!(trace_in(ethernet(&packets)), Trace::new(cells));
}

#[test]
fn a_segment_that_overtook_another_waits_for_it() {
    let mut link = Connection::new(IPV4);
    for (time, side) in [(0, 0), (30, 1), (10, 1), (20, 0)] {
        link.segment(time, side, &[23; 543], false);
    }
    link.packets.sort_by_key(|&(time, _)| time);
    assert_eq!(*trace_in(ethernet(&link.packets)).bursts(), [2, 2]);
}

#[test]
fn a_handshake_names_the_client_and_counts_for_nothing() {
    let mut link = Connection::new(["192.0.2.9:443", "10.0.0.1:50000"]);
    link.segment(0, 0, &[], true);
    link.send(0, 0, &[22, 3, 1].repeat(180));
    link.send(0, 1, &[&[22, 3, 3][..], &[0; 2000]].concat());
    assert_eq!(trace_in(ethernet(&link.carry(&page()))), page());
}

#[test]
fn an_unfinished_last_packet_is_dropped_and_reported() {
    let packets = Connection::new(IPV4).carry(&page());
    for capture in [ethernet(&packets), pcapng(DataLink::ETHERNET, WHOLE, &packets)] {
        let set = folder(&[("0-0.pcap", &capture[..capture.len() - 10])]);
        let survey = mockingbird_traces::survey(set.path()).unwrap();
        assert_eq!(survey.visits()[0].trace, page());
        assert!(survey.to_string().contains("ends in mid-packet"));
    }
}

#[test]
fn a_capture_that_is_not_one_clients_tor_link_is_refused() {
    assert_refused(ethernet(&web_traffic()), "no TCP connection");
    let other = Connection::new(["192.0.2.10:50000", IPV4[1]]).carry(&page());
    let both = [Connection::new(IPV4).carry(&page()), other].concat();
    assert_refused(ethernet(&both), "several clients, 192.0.2.9 and 192.0.2.10");
    assert_refused(pcap(DataLink::IEEE802_11, WHOLE, &both), "link type 105");
    let mut late = Connection::new(IPV4).carry(&page());
    late.iter_mut().skip(10).for_each(|(time, _)| *time += 100_000_000_000);
    assert_refused(ethernet(&late), "span over a day");
    let mut damaged = ethernet(&both);
    damaged[32..36].fill(0x7f);
    assert_refused(damaged, "damaged at packet 1");
}

#[test]
fn the_high_bits_of_a_link_type_are_flags() {
    let packets = Connection::new(IPV4).carry(&page());
    let flagged = DataLink::from(0x2400_0001);
    let mut bytes = ethernet(&packets);
    let header = pcap(flagged, WHOLE, &[]);
    bytes[..header.len()].copy_from_slice(&header);
    assert_eq!(trace_in(bytes), page());
}

#[test]
fn only_the_tor_links_interface_needs_a_known_type() {
    let packets = Connection::new(IPV4).carry(&page());
    let [radio, wired] =
        [DataLink::IEEE802_11, DataLink::ETHERNET].map(|link| pcapng(link, WHOLE, &packets));
    assert_eq!(trace_in([&radio[..], &wired].concat()), page());
    assert_refused(radio, "link type 105");
}

#[test]
fn damaged_captures_never_panic() {
    let packets = Connection::new(IPV6).carry(&page()[..10]);
    assert_survives_damage(&pcap(DataLink::LINUX_SLL, 96, &packets));
    assert_survives_damage(&pcapng(DataLink::ETHERNET, 64, &packets));
}
