"""Reads what tcpdump has written of a link's TCP packets, over Ethernet and IPv4."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FILE_HEADER = 24
# Seconds, microseconds, bytes kept and bytes seen.
RECORD = struct.Struct("=4I")
# Past Ethernet's header: IP's total length, then TCP's destination port and header length.
HEADERS = struct.Struct("!16xH18xH8xB")
IP_HEADER = 20


class Packet(NamedTuple):
    time: float
    # 1 from the client, and -1 to it.
    direction: int
    # With the IP and TCP headers.
    size: int
    payload: int


def read_packets(pcap: Path, bridge_ports: tuple[int, ...]) -> Iterator[Packet]:
    data, at = pcap.read_bytes(), FILE_HEADER
    while at + RECORD.size + HEADERS.size <= len(data):
        seconds, micros, kept, _ = RECORD.unpack_from(data, at)
        size, port, tcp_header = HEADERS.unpack_from(data, at + RECORD.size)
        payload = size - IP_HEADER - 4 * (tcp_header >> 4)
        yield Packet(seconds + micros / 1e6, 1 if port in bridge_ports else -1, size, payload)
        at += RECORD.size + kept
