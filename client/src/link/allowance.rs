//! Holds a client to the cap that it was told. It delays no frame: a client that overdraws loses
//! its link.

use mockingbird_molder::{Direction, Micros, Moment};

use super::LinkError;
use super::recent::RecentMax;

/// How long a client has to hear of a lower cap, and to use up what it had ordered.
const NOTICE: Micros = Micros::from_secs(5);
/// Slots come in a heap after an outage, so a client may save up for this many seconds.
const SAVED_SECONDS: f64 = 10.0;
/// The slots that a new link starts with.
const OPENING: f64 = 512.0;
/// Clocks drift, and a tick's slots are rounded.
const TOLERANCE: f64 = 1.05;

#[derive(Debug)]
pub(super) struct Allowance {
    told: RecentMax<u16>,
    /// The slots in hand, outgoing and incoming, as of `counted_at`.
    balance: [f64; 2],
    counted_at: Moment,
}

impl Allowance {
    pub(super) fn new(cap: u16, now: Moment) -> Self {
        Self { told: RecentMax::new(NOTICE, now, cap), balance: [OPENING; 2], counted_at: now }
    }

    /// A frame tells the client of this cap.
    pub(super) fn tell(&mut self, now: Moment, cap: u16) {
        self.told.note(now, cap);
    }

    pub(super) fn spend(&mut self, now: Moment, direction: Direction) -> Result<(), LinkError> {
        let rate = TOLERANCE * f64::from(self.told.get());
        let earned = rate * now.since(self.counted_at).as_secs_f64();
        self.balance = self.balance.map(|held| (held + earned).min(OPENING + rate * SAVED_SECONDS));
        self.counted_at = now;
        self.balance[direction as usize] -= 1.0;
        if self.balance[direction as usize] < 0.0 { Err(LinkError::OverCap) } else { Ok(()) }
    }
}
