//! The bridge's side of a link: it obeys, and echoes the client's clock.

use mockingbird_client::{BridgeMolder, Frame, Micros};

use super::sealed::{Molding, Progress};
use super::{Link, LinkError, Side};
use crate::frame::{Note, decode_order, encode_report};

/// Closing is up to the client. One that has not, this long after the bridge's tor hung up and the
/// last byte crossed, loses its place. That is three of the longest stretches.
const OVERSTAY: Micros = Micros::from_secs(180);

/// The bridge's side of a [`Link`].
#[derive(Debug, Default)]
pub struct Bridge {
    molder: BridgeMolder<()>,
    /// The client's clock minus the bridge's, as of the latest frame's arrival.
    skew: u32,
}

impl Link<Bridge> {
    /// Starts a link, which sends nothing until the client orders it.
    pub fn bridge(now: Micros) -> Self {
        Self::new(Bridge::default(), now)
    }
}

impl Side for Bridge {}

impl Molding for Bridge {
    fn room(&self) -> usize {
        self.molder.room()
    }

    fn push(&mut self, now: Micros) {
        // The stream keeps to the molder's limit.
        let _ = self.molder.push(now, ());
    }

    fn clear(&mut self) {
        self.molder.clear();
    }

    fn next_poll(&self) -> Micros {
        self.molder.next_poll()
    }

    fn poll(&mut self, now: Micros) -> Result<Option<(Note, u32)>, LinkError> {
        let echo = self.skew.wrapping_add(now.0 as u32);
        Ok(self.molder.poll(now).map(|frame| (encode_report(frame.header), echo)))
    }

    fn receive(&mut self, now: Micros, note: &Note, clock: u32, _: bool) -> Result<(), LinkError> {
        self.skew = clock.wrapping_sub(now.0 as u32);
        self.molder.receive(now, Frame { header: decode_order(note)?, cell: None })?;
        Ok(())
    }

    fn closes_at(&self, progress: Progress, active_at: Micros) -> Micros {
        if progress == Progress::Open { Micros::NEVER } else { active_at + OVERSTAY }
    }
}
