//! Which slots are outgoing and which incoming.

use crate::Bursts;

/// Shares of slots are counted in this many parts.
pub(crate) const WHOLE: i32 = 256;

/// Turns a walk's bursts into slots. The walk gives their order, and slots are added, never
/// removed, to keep the outgoing ones within one of their share. Requests and acknowledgements
/// then never wait long. A walk that is used up starts again.
#[derive(Debug, Default)]
pub(crate) struct Weave {
    walk: Bursts,
    /// How many bursts have been started.
    position: usize,
    /// Slots left in the burst under way.
    left: u32,
    /// The outgoing slots so far, less their share, in parts of a slot.
    surplus: i32,
}

impl Weave {
    pub(crate) fn new(walk: Bursts) -> Self {
        let walk = if walk.iter().all(|&size| size == 0) { Bursts(vec![1]) } else { walk };
        Self { walk, ..Self::default() }
    }

    /// The next `count` slots, at most 64, as a mask with a bit set for each incoming one.
    pub(crate) fn next_slots(&mut self, count: u32, share: i32) -> u64 {
        let mut incoming = 0;
        for slot in 0..count {
            while self.left == 0 {
                self.position =
                    if self.position == self.walk.len() { 1 } else { self.position + 1 };
                self.left = self.walk[self.position - 1];
            }
            let wants_incoming = self.position.is_multiple_of(2);
            let is_incoming = self.surplus > if wants_incoming { share - WHOLE } else { share };
            incoming |= u64::from(is_incoming) << slot;
            self.surplus += if is_incoming { 0 } else { WHOLE } - share;
            self.left -= u32::from(is_incoming == wants_incoming);
        }
        incoming
    }
}

/// Slots `from` to `from + count` of `all`, among which `outgoing` are spread evenly, as a mask.
pub(crate) fn even_slots(from: u32, count: u32, outgoing: u32, all: u32) -> u64 {
    let mut owed = from * outgoing % all;
    (0..count).fold(0, |incoming, slot| {
        owed += outgoing;
        let is_incoming = owed < all;
        owed -= if is_incoming { 0 } else { all };
        incoming | u64::from(is_incoming) << slot
    })
}
