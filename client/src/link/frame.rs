//! The bytes of a frame. `docs/link.md` has the layout.

use bytes::{Buf, BufMut};
use mockingbird_molder::{Order, Report};

use super::LinkError;

/// The bytes of the stream that one slot carries: the largest TLS record that holds a lone cell.
pub const SLOT_BYTES: usize = 543;
/// What TLS 1.3 adds to a frame: a header, a content type and a tag.
pub const RECORD_OVERHEAD: usize = 22;
/// The TCP payload of a full Ethernet packet, over IPv4 and with timestamps.
pub const LARGEST_SEGMENT: usize = 1448;
/// What a slot costs at most on the wire. Rates in bytes become slots by this.
pub const SLOT_COST: usize = RECORD_OVERHEAD + ClientHead::BYTES + SLOT_BYTES;

/// The size, the flags, the payload's length and the bytes delivered.
const COMMON_BYTES: usize = 9;
const ENDED: u8 = 1;
const READER_GONE: u8 = 2;
const BUNDLE: u8 = 4;
const BUNDLE_STARTS: u8 = 8;
const BUNDLE_ENDS: u8 = 16;
const CUT_SHORT: u8 = 32;

/// What every frame says of its sender's side of the stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Standing {
    /// No bytes follow this frame's.
    pub(crate) ended: bool,
    /// The end is a failure, and bytes before it were dropped.
    pub(crate) cut_short: bool,
    /// More bytes for the sender are of no use.
    pub(crate) reader_gone: bool,
    /// How many bytes the sender's reader has taken, modulo 2³².
    pub(crate) delivered: u32,
}

/// Where in a bundle a payload belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub(crate) is_first: bool,
    pub(crate) is_last: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Frame<'a, H> {
    pub(crate) standing: Standing,
    /// `None` if the payload is the stream's.
    pub(crate) piece: Option<Piece>,
    pub(crate) head: H,
    pub(crate) payload: &'a [u8],
}

/// The fields that only one end's frames have.
pub trait Head: Sized {
    /// The bytes before the payload, the common fields included.
    const BYTES: usize;
    const LARGEST_PAYLOAD: usize;
    fn write(&self, out: &mut Vec<u8>);
    /// `bytes` are long enough.
    fn read(bytes: &mut &[u8]) -> Result<Self, LinkError>;
}

/// Clocks count microseconds, modulo 2³².
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClientHead {
    pub(crate) clock: u32,
    pub(crate) order: Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BridgeHead {
    pub(crate) clock: u32,
    /// The client's latest clock, plus the time since it came.
    pub(crate) echo: u32,
    /// How many of the client's frames have come, modulo 2¹⁶.
    pub(crate) heard: u16,
    /// The most slots a second that the client may have, each way.
    pub(crate) cap: u16,
    /// How many slots this frame stands for.
    pub(crate) slots: u8,
    pub(crate) report: Report,
}

impl<'a, H: Head> Frame<'a, H> {
    /// The payload is padded to `room`.
    pub(crate) fn encode(&self, room: usize) -> Vec<u8> {
        let Standing { ended, cut_short, reader_gone, delivered } = self.standing;
        let flags = [
            (ENDED, ended),
            (CUT_SHORT, cut_short),
            (READER_GONE, reader_gone),
            (BUNDLE, self.piece.is_some()),
            (BUNDLE_STARTS, self.piece.is_some_and(|piece| piece.is_first)),
            (BUNDLE_ENDS, self.piece.is_some_and(|piece| piece.is_last)),
        ];
        let size = H::BYTES + room;
        let mut out = Vec::with_capacity(size);
        out.put_u16(size as u16);
        out.put_u8(flags.iter().map(|&(flag, is_set)| flag * u8::from(is_set)).sum());
        out.put_u16(self.payload.len() as u16);
        out.put_u32(delivered);
        self.head.write(&mut out);
        out.put_slice(self.payload);
        out.resize(size, 0);
        out
    }

    /// The frame at the start of `bytes` and its size, if it is all there.
    pub(crate) fn decode(bytes: &'a [u8]) -> Result<Option<(Self, usize)>, LinkError> {
        let Some(&size) = bytes.first_chunk() else { return Ok(None) };
        let size = usize::from(u16::from_be_bytes(size));
        if !(H::BYTES..=H::BYTES + H::LARGEST_PAYLOAD).contains(&size) {
            return Err(LinkError::Malformed("a frame of an impossible size"));
        }
        let Some(mut rest) = bytes.get(2..size) else { return Ok(None) };
        let (flags, length, delivered) = (rest.get_u8(), rest.get_u16(), rest.get_u32());
        if flags >= 2 * CUT_SHORT {
            return Err(LinkError::Malformed("an unknown flag"));
        }
        let has = |flag| flags & flag != 0;
        let frame = Self {
            standing: Standing {
                ended: has(ENDED),
                cut_short: has(CUT_SHORT),
                reader_gone: has(READER_GONE),
                delivered,
            },
            piece: has(BUNDLE)
                .then(|| Piece { is_first: has(BUNDLE_STARTS), is_last: has(BUNDLE_ENDS) }),
            head: H::read(&mut rest)?,
            payload: rest
                .get(..length.into())
                .ok_or(LinkError::Malformed("a payload longer than its frame"))?,
        };
        Ok(Some((frame, size)))
    }
}

impl Head for ClientHead {
    const BYTES: usize = COMMON_BYTES + 4 + Order::BYTES;
    const LARGEST_PAYLOAD: usize = SLOT_BYTES;

    fn write(&self, out: &mut Vec<u8>) {
        out.put_u32(self.clock);
        out.put_slice(&self.order.to_bytes());
    }

    fn read(bytes: &mut &[u8]) -> Result<Self, LinkError> {
        Ok(Self { clock: bytes.get_u32(), order: Order::from_bytes(array(bytes))? })
    }
}

impl Head for BridgeHead {
    const BYTES: usize = COMMON_BYTES + 13 + Report::BYTES;
    const LARGEST_PAYLOAD: usize = LARGEST_SEGMENT - RECORD_OVERHEAD - Self::BYTES;

    fn write(&self, out: &mut Vec<u8>) {
        out.put_u32(self.clock);
        out.put_u32(self.echo);
        out.put_u16(self.heard);
        out.put_u16(self.cap);
        out.put_u8(self.slots);
        out.put_slice(&self.report.to_bytes());
    }

    fn read(bytes: &mut &[u8]) -> Result<Self, LinkError> {
        Ok(Self {
            clock: bytes.get_u32(),
            echo: bytes.get_u32(),
            heard: bytes.get_u16(),
            cap: bytes.get_u16(),
            slots: bytes.get_u8(),
            report: Report::from_bytes(array(bytes))?,
        })
    }
}

/// Takes `N` bytes off the front, which must be there.
fn array<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    std::array::from_fn(|_| bytes.get_u8())
}

#[cfg(test)]
mod tests {
    use mockingbird_molder::Run;

    use super::*;

    #[track_caller]
    fn assert_encodes<H: Head + PartialEq + std::fmt::Debug>(frame: Frame<'_, H>, start: &str) {
        let bytes = frame.encode(SLOT_BYTES);
        let width = 2 * (H::BYTES + SLOT_BYTES);
        assert_eq!(hex::encode(&bytes), format!("{:0<width$}", start.replace(' ', "")));
        assert_eq!(Frame::<H>::decode(&bytes[..bytes.len() - 1]), Ok(None));
        assert_eq!(Frame::decode(&bytes), Ok(Some((frame, bytes.len()))));
    }

    #[test]
    fn frames_have_the_documented_bytes() {
        let standing =
            Standing { ended: true, cut_short: true, reader_gone: false, delivered: 0x0102 };
        let order = Order::Begin(Run { offset: 0x0a0b, gap: 0x0c0d, incoming: 0x0e0f });
        assert_encodes(
            Frame { standing, piece: None, head: ClientHead { clock: 7, order }, payload: b"hi" },
            "023d 21 0002 00000102 00000007 01 00000a0b 00000c0d 0000000000000e0f 6869",
        );
        let report = Report { waiting: 6, your_turn: false };
        let head = BridgeHead { clock: 1, echo: 2, heard: 3, cap: 4, slots: 5, report };
        let piece = Some(Piece { is_first: false, is_last: true });
        assert_encodes(
            Frame { standing, piece, head, payload: b"hi" },
            "0238 35 0002 00000102 00000001 00000002 0003 0004 05 00 0006 6869",
        );
    }

    #[test]
    fn what_no_sender_makes_is_refused() {
        let refusal = |start: &[u8]| {
            Frame::<ClientHead>::decode(&[start, &[0; 600]].concat()).unwrap_err().to_string()
        };
        assert!(refusal(&[0, 29]).contains("impossible size"));
        assert!(refusal(&[2, 0x3e]).contains("impossible size"));
        assert!(refusal(&[2, 0x3d, 64]).contains("unknown flag"));
        assert!(refusal(&[2, 0x3d, 0, 2, 32]).contains("longer than its frame"));
        assert!(refusal(&[2, 0x3d, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4]).contains("unknown kind"));
    }
}
