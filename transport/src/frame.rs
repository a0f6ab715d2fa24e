//! The bytes of a frame. `docs/transport.md` has the layout.

use mockingbird_client::{Micros, Order, Report, Run};

use crate::LinkError;

/// The most bytes of the stream in one frame: the largest TLS record that holds a lone cell.
pub const PAYLOAD_BYTES: usize = 543;
/// The size of every frame, either way.
pub const FRAME_BYTES: usize = 12 + NOTE_BYTES + PAYLOAD_BYTES;

const NOTE_BYTES: usize = 17;
const VERSION: u8 = 1;
const ENDED: u8 = 1;
const DEAF: u8 = 2;

/// An [`Order`] or a [`Report`], encoded.
pub(crate) type Note = [u8; NOTE_BYTES];

/// What every frame says of its sender's side of the stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Status {
    /// No bytes follow this frame's.
    pub(crate) ended: bool,
    /// The sender's reader is gone, so more bytes for it are of no use.
    pub(crate) deaf: bool,
    /// How many bytes that reader has taken, modulo 2³².
    pub(crate) delivered: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Frame<'a> {
    pub(crate) status: Status,
    /// The client's clock in microseconds, modulo 2³². The bridge echoes it.
    pub(crate) clock: u32,
    pub(crate) note: Note,
    pub(crate) payload: &'a [u8],
}

impl<'a> Frame<'a> {
    pub(crate) fn encode(&self) -> [u8; FRAME_BYTES] {
        let Status { ended, deaf, delivered } = self.status;
        joined(&[
            &[VERSION, u8::from(ended) * ENDED + u8::from(deaf) * DEAF],
            &(self.payload.len() as u16).to_be_bytes(),
            &delivered.to_be_bytes(),
            &self.clock.to_be_bytes(),
            &self.note,
            self.payload,
        ])
    }

    pub(crate) fn decode(bytes: &'a [u8; FRAME_BYTES]) -> Result<Self, LinkError> {
        let [version, flags, ..] = *bytes;
        if version != VERSION {
            return Err(LinkError::Version(version));
        }
        if flags & !(ENDED | DEAF) != 0 {
            return Err(LinkError::Malformed("an unknown flag"));
        }
        let (ended, deaf) = (flags & ENDED != 0, flags & DEAF != 0);
        let length = u16::from_be_bytes(field(bytes, 2));
        let payload = bytes[FRAME_BYTES - PAYLOAD_BYTES..].get(..length.into());
        Ok(Self {
            status: Status { ended, deaf, delivered: u32::from_be_bytes(field(bytes, 4)) },
            clock: u32::from_be_bytes(field(bytes, 8)),
            note: field(bytes, 12),
            payload: payload.ok_or(LinkError::Malformed("a payload longer than a frame"))?,
        })
    }
}

/// The `paper` profile's bursts have no encoding: that profile leaks the site.
pub(crate) fn encode_order(order: Order) -> Result<Note, LinkError> {
    let with_run = |kind, Run { offset, gap, incoming }| {
        joined(&[&[kind], &offset.to_be_bytes(), &gap.to_be_bytes(), &incoming.to_be_bytes()])
    };
    match order {
        Order::None => Ok(Note::default()),
        Order::Begin(run) => Ok(with_run(1, run)),
        Order::Continue(run) => Ok(with_run(2, run)),
        Order::Stop { grid } => Ok(joined(&[&[3], &(grid.0 as u32).to_be_bytes()])),
        Order::Burst(_) => Err(LinkError::PaperProfile),
    }
}

pub(crate) fn decode_order(note: &Note) -> Result<Order, LinkError> {
    let word = |at| u32::from_be_bytes(field(note, at));
    let run = Run { offset: word(1), gap: word(5), incoming: u64::from_be_bytes(field(note, 9)) };
    match note[0] {
        0 => Ok(Order::None),
        1 => Ok(Order::Begin(run)),
        2 => Ok(Order::Continue(run)),
        3 => Ok(Order::Stop { grid: Micros(word(1).into()) }),
        _ => Err(LinkError::Malformed("an unknown order")),
    }
}

pub(crate) fn encode_report(report: Report) -> Note {
    joined(&[&[report.your_turn.into()], &report.waiting.to_be_bytes()])
}

pub(crate) fn decode_report(note: &Note) -> Result<Report, LinkError> {
    match note[0] {
        turn @ (0 | 1) => {
            Ok(Report { your_turn: turn == 1, waiting: u16::from_be_bytes(field(note, 1)) })
        }
        _ => Err(LinkError::Malformed("an unknown report")),
    }
}

/// The parts in a row, and zeros after them.
fn joined<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let (mut bytes, mut at) = ([0; N], 0);
    for part in parts {
        bytes[at..at + part.len()].copy_from_slice(part);
        at += part.len();
    }
    bytes
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_has_the_documented_bytes() {
        let order = Order::Begin(Run { offset: 0x0a0b, gap: 0x0c0d, incoming: 0x0e0f });
        let status = Status { ended: true, deaf: false, delivered: 0x0102 };
        let frame = Frame { status, clock: 7, note: encode_order(order).unwrap(), payload: b"hi" };
        let bytes = frame.encode();
        let head = "01 01 0002 00000102 00000007 01 00000a0b 00000c0d 0000000000000e0f 6869";
        assert_eq!(hex::encode(bytes), format!("{:0<1144}", head.replace(' ', "")));
        assert_eq!(decode_order(&frame.note), Ok(order));
        assert_eq!(Frame::decode(&bytes), Ok(frame));
    }

    #[test]
    fn what_no_sender_makes_is_refused() {
        let refusal = |head: &[u8]| Frame::decode(&joined(&[head])).unwrap_err().to_string();
        assert!(refusal(&[2]).contains("version 2"));
        assert!(refusal(&[1, 4]).contains("unknown flag"));
        assert!(refusal(&[1, 0, 2, 32]).contains("longer than a frame"));
        assert!(decode_order(&joined(&[&[4]])).is_err());
        assert!(decode_report(&joined(&[&[2]])).is_err());
    }
}
