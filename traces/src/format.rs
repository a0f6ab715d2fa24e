//! The forms in which visits are stored.

use std::fmt;

/// The form in which a visit was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    /// Lines of seconds and ±1.
    TimeAndDirection,
    /// The same with `r` or `d`, as [`write_defended`](crate::write_defended) writes them.
    Defended,
    /// Lines of seconds and signed bytes.
    TimeAndSize,
    /// Lines of ±1.
    Directions,
    /// Lines of signed bytes.
    Sizes,
    /// Lines of nanoseconds, `s` or `r`, and bytes.
    Maybenot,
    /// Lines of nanoseconds and an event of Tor's circuit padding framework.
    Circpad,
    /// tor's log with those events, of which the visit's circuit is read.
    TorLog,
    /// WFDefProxy's lines of Unix nanoseconds, real bytes and dummy bytes, alone or in its log.
    #[serde(rename = "wfdefproxy")]
    WfDefProxy,
    /// A table of packets with their addresses, as from tshark or Wireshark.
    PacketTable,
    /// Any text whose sizes are not whole cells, so that cells are estimated.
    PacketSizes,
    /// A row of an npz.
    Npz,
    /// A pcap or pcapng file.
    Capture,
    /// A capture that ends in the middle of a packet, read up to that packet.
    UnfinishedCapture,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::TimeAndDirection => "time and direction",
            Self::Defended => "time, direction and real or dummy",
            Self::TimeAndSize => "time and size",
            Self::Directions => "directions alone",
            Self::Sizes => "sizes alone",
            Self::Maybenot => "Maybenot log",
            Self::Circpad => "circpad trace",
            Self::TorLog => "tor's log (the visit's circuit)",
            Self::WfDefProxy => "WFDefProxy log",
            Self::PacketTable => "packets with addresses (cells estimated)",
            Self::PacketSizes => "packet sizes (cells estimated)",
            Self::Npz => "npz",
            Self::Capture => "capture",
            Self::UnfinishedCapture => "capture that ends in mid-packet (read up to there)",
        })
    }
}
