//! RegulaTor (Holland and Hopper, PETS 2022): the bridge sends in surges that decay, and the client
//! answers at a fixed ratio.

use mockingbird_molder::Choice;
use mockingbird_schema::Direction::{Incoming, Outgoing};
use mockingbird_schema::{Micros, Trace};
use rand::RngExt;
use rand::rngs::StdRng;

use super::Rules;
use super::link::Link;
use crate::Defended;

/// The first surge waits for this many incoming cells, so that setting up does not spend it.
const OPENING_CELLS: usize = 10;
/// Until then the bridge sends at this interval, and the client at twice this.
const OPENING_GAP: Micros = Micros::from_millis(100);
/// A new surge shows once the rate has fallen to this share.
const VISIBLE_DECAY: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Regulator {
    /// R: cells a second at the start of a surge.
    pub(crate) rate: f64,
    /// D: what is left of the rate after a second.
    pub(crate) decay: f64,
    /// T: a new surge starts when the queue would last this many seconds.
    pub(crate) threshold: f64,
    /// N: the bridge draws its number of dummies from 0 to this.
    pub(crate) budget: u32,
    /// U: incoming cells for each outgoing one.
    pub(crate) ratio: f64,
    /// C: the longest that an outgoing cell waits.
    pub(crate) cap: Micros,
}

impl Regulator {
    pub(crate) fn defend(self, trace: &Trace, rules: Rules, rng: &mut StdRng) -> Defended {
        Link::run(trace, rules, |link, start| {
            let opened = self.open(link, start);
            if link.is_over(opened) {
                return opened;
            }
            self.surge(link, opened, rng.random_range(0..=self.budget))
        })
    }

    /// Gives the time of the first surge.
    fn open(self, link: &mut Link<'_>, start: Micros) -> Micros {
        link.decide(start, Choice::Murmur { thinning: 0 });
        let (mut now, mut delivered, mut clients_turn) = (start, 0, true);
        loop {
            self.send_overdue(link, now);
            let waiting = link.waiting(Incoming, now);
            if link.is_over(now) || delivered + waiting >= OPENING_CELLS {
                return now;
            }
            if clients_turn {
                link.send(Outgoing, now);
            }
            link.send(Incoming, now);
            delivered += waiting.min(1);
            (now, clients_turn) = (now + OPENING_GAP, !clients_turn);
        }
    }

    /// Gives the time at which the page was over.
    fn surge(self, link: &mut Link<'_>, start: Micros, mut budget: u32) -> Micros {
        link.decide(start, Choice::Surge);
        let (mut now, mut surged, mut unanswered) = (start, start, 0.0);
        while !link.is_over(now) {
            let rate = (self.rate * self.decay.powf(now.since(surged).as_secs_f64())).max(1.0);
            let waiting = link.waiting(Incoming, now);
            if waiting as f64 > self.threshold * rate {
                surged = now;
                if rate < VISIBLE_DECAY * self.rate {
                    link.decide(now, Choice::Surge);
                }
            }
            if waiting > 0 || budget > 0 {
                budget -= u32::from(waiting == 0);
                link.send(Incoming, now);
                unanswered += 1.0;
            }
            if unanswered >= self.ratio {
                unanswered -= self.ratio;
                link.send(Outgoing, now);
            }
            now += Micros::from_secs_f64(1.0 / rate);
            self.send_overdue(link, now);
        }
        now
    }

    /// Sends each outgoing cell that has reached the cap by `now`, at the moment when it did.
    fn send_overdue(self, link: &mut Link<'_>, now: Micros) {
        while link.ready(Outgoing) + self.cap <= now {
            link.send(Outgoing, link.last_sent().max(link.ready(Outgoing) + self.cap));
        }
    }
}
