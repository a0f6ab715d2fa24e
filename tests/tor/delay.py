"""A delay line for kernels without netem: `delay.py INTERFACE MILLISECONDS`.

It sends each IPv4 packet that reaches one end of a veth pair back, late and with its two
addresses swapped. So a connection to the address beyond the pair reaches a listener on this
host, and TCP itself sees the round trip. Swapping leaves every checksum right.
"""

import select
import socket
import sys
import time
from collections import deque

IPV4 = 0x0800
SOL_PACKET = 263
# A header before each packet, which keeps a checksum that was left to the device valid.
PACKET_VNET_HDR = 15
SOURCE = 10 + 14 + 12
DESTINATION = SOURCE + 4
REST = DESTINATION + 4


def swapped(packet: bytes) -> bytes:
    source, destination = packet[SOURCE:DESTINATION], packet[DESTINATION:REST]
    return packet[:SOURCE] + destination + source + packet[REST:]


def reflect(interface: str, delay: float) -> None:
    wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    wire.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    wire.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
    wire.bind((interface, IPV4))
    in_flight: deque[tuple[float, bytes]] = deque()
    while True:
        wait = max(0.0, in_flight[0][0] - time.monotonic()) if in_flight else None
        if wait != 0 and select.select([wire], [], [], wait)[0]:
            in_flight.append((time.monotonic() + delay, swapped(wire.recv(1 << 17))))
        else:
            wire.send(in_flight.popleft()[1])


if __name__ == "__main__":
    reflect(sys.argv[1], int(sys.argv[2]) / 1000)
