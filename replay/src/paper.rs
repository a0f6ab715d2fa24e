//! Replay under the paper's molding.

use mockingbird_molder::paper::TurnMolder;
use mockingbird_schema::Direction::Outgoing;
use mockingbird_schema::{Cell, Direction, Moment};

use crate::{Feed, Model, Page, ROUND_TRIP, Tally};

impl Page {
    /// Sends the page in turns, padded to the bursts of `walk`. That starts again if the page
    /// outlasts it, and is always finished. `wire` is as for [`replay`](Self::replay).
    pub fn replay_in_turns(
        &self,
        walk: &[u32],
        model: Model,
        mut wire: impl FnMut(Cell, bool),
    ) -> Tally {
        let mut ends: [TurnMolder<()>; 2] = Default::default();
        let (mut feed, mut tally) = (Feed::new(self, model), self.tally());
        let (mut undelivered, mut now) = (tally.real_cells, Moment::ZERO);
        loop {
            for position in 0..walk.len().max(1).next_multiple_of(2) {
                let (direction, side) = (Direction::of_burst(position), position % 2);
                let arrives = if direction == Outgoing { now } else { now + ROUND_TRIP };
                // What comes while the turn is on its way only waits for it.
                let mut has_turn = false;
                loop {
                    let due = if has_turn { ends[side].next_poll() } else { arrives };
                    if let Some((way, ready)) =
                        feed.take_before(due, ends.each_ref().map(TurnMolder::room))
                    {
                        let _ = ends[way as usize].push(now.max(ready), ());
                        continue;
                    }
                    now = due;
                    let Some(frame) = ends[side].poll(now) else {
                        ends[side].take_turn(now, walk.get(position).copied().unwrap_or(0));
                        has_turn = true;
                        continue;
                    };
                    wire(Cell::new(now.since_origin(), direction), frame.cell.is_some());
                    tally.frames += 1;
                    if frame.cell.is_some() {
                        feed.sent(direction, now.since_origin());
                        (tally.defended_time, undelivered) = (now.since_origin(), undelivered - 1);
                    }
                    if frame.header {
                        break;
                    }
                }
            }
            if undelivered == 0 {
                return tally;
            }
        }
    }
}
