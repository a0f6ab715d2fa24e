//! Both molders against each other, frame by frame.

use std::collections::VecDeque;

use mockingbird_molder::{BridgeMolder, ClientMolder, Decision, Order, Schedule, Unpaced};
use mockingbird_schema::Direction::{Incoming, Outgoing};
use mockingbird_schema::{Cell, Micros, Moment};

use crate::{Feed, Model, Page, Tally};

/// The round trip between client and bridge that replay assumes.
pub const ROUND_TRIP: Micros = Micros::from_millis(100);

/// What the molder is told of a visit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hints {
    /// Nothing, as with an unchanged browser.
    None,
    /// It begins at the first cell and ends at the last.
    Announced,
}

/// What came of one replay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replayed {
    /// Its cost.
    pub tally: Tally,
    /// Its decisions, in order.
    pub decisions: Vec<Decision>,
}

impl Page {
    /// Sends the page over a link that follows `schedule`, until that stops. `wire` gets each frame
    /// as the client's link shows it, and whether it is real.
    ///
    /// Times are the client's throughout. A recorded incoming cell has already made its way from
    /// the bridge, so its frame takes no more time, and orders take the whole [`ROUND_TRIP`].
    pub fn replay(
        &self,
        schedule: Schedule,
        model: Model,
        hints: Hints,
        mut wire: impl FnMut(Cell, bool),
    ) -> Result<Replayed, Unpaced> {
        let start = start(&schedule, model)?;
        let (mut client, mut bridge) =
            (ClientMolder::new(schedule, start)?, BridgeMolder::default());
        client.set_round_trip(ROUND_TRIP);
        let visit = (hints == Hints::Announced).then(|| client.begin_visit(start));
        let (mut orders, mut feed, mut tally) =
            (VecDeque::new(), Feed::new(self, model), self.tally());
        let (mut decisions, mut undelivered, mut now) =
            (Vec::new(), tally.real_cells, Moment::ZERO);
        loop {
            let order_arrives = orders.front().map_or(Moment::NEVER, |&(time, _)| time);
            let (client_due, bridge_due) = (client.next_poll(), bridge.next_poll());
            let due = client_due.min(bridge_due).min(order_arrives);
            // Neither push can fail, since there is room.
            match feed.take_before(due, [client.room(), bridge.room()]) {
                Some((Outgoing, ready)) => _ = client.push(now.max(ready), ()),
                Some((Incoming, ready)) => _ = bridge.push(now.max(ready), ()),
                None if due == Moment::NEVER => return Ok(Replayed { tally, decisions }),
                None if order_arrives == due => {
                    now = due;
                    // The client's molder gives no order that the bridge's refuses.
                    let _ = orders.pop_front().map(|(_, frame)| bridge.receive(now, frame));
                }
                None => {
                    now = due;
                    let (direction, real) = if bridge_due == now {
                        let Some(frame) = bridge.poll(now) else { continue };
                        (Incoming, client.receive(now, frame).is_some())
                    } else {
                        let Some(frame) = client.poll(now) else { continue };
                        if frame.header != Order::None {
                            orders.push_back((now + ROUND_TRIP, frame));
                        }
                        (Outgoing, frame.cell.is_some())
                    };
                    wire(Cell::new(now.since_origin(), direction), real);
                    tally.frames += 1;
                    decisions.extend(client.take_decision());
                    if real {
                        feed.sent(direction, now.since_origin());
                        (tally.defended_time, undelivered) = (now.since_origin(), undelivered - 1);
                        visit
                            .filter(|_| undelivered == 0)
                            .into_iter()
                            .for_each(|id| client.end_visit(id));
                    }
                }
            }
        }
    }
}

/// When the link starts. Even under recorded replay it is just after the first cell is ready.
pub(crate) fn start(schedule: &Schedule, model: Model) -> Result<Moment, Unpaced> {
    let grid = schedule.checked_pace()?.murmur.beat;
    Ok(Moment(if model == Model::Causal { grid.0 / 2 } else { 1 }))
}
