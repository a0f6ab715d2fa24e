//! Browsing sessions: recorded visits in a row, with made-up reading between them.

use std::ops::Range;

use mockingbird_molder::{Choice, Decision};
use mockingbird_schema::Direction::{Incoming, Outgoing};
use mockingbird_schema::{Cell, Micros, Moment, Trace};
use rand::{Rng, RngExt};

use crate::Observed;
use crate::page::QUICKEST_ANSWER;

/// Visits in a row, as one trace.
///
/// Each is followed by reading time (log-normal, median 25 s, σ = 1, at most 300 s). While it is
/// read, a page sends a beacon of 2 cells out and 1 back every 10 to 30 s, and after each beacon a
/// tenth of pages fall silent. Three of its connections close within 90 s, with a cell each way.
#[derive(Clone, Debug)]
pub struct Session {
    trace: Trace,
    /// When each visit was recorded to run, from its first cell to its last.
    visits: Vec<(Micros, Micros)>,
}

/// What an observer gets of one visit in a session. It is told which surge is the visit's, and
/// where the next visit starts, but not when the first real cell left.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// The frames from the start of that surge, or from the first cell of a visit that had none.
    pub frames: Range<usize>,
    /// The decisions around it.
    pub observed: Observed,
}

impl Session {
    /// How many visits a usual session has.
    pub const VISITS: usize = 14;

    /// Puts `visits` in a row.
    pub fn new<'a>(visits: impl IntoIterator<Item = &'a Trace>, rng: &mut impl Rng) -> Self {
        let (mut cells, mut spans, mut start) = (Vec::new(), Vec::new(), Micros::ZERO);
        for visit in visits {
            cells.extend(visit.iter().map(|cell| Cell::new(start + cell.time(), cell.direction())));
            let end = start + visit.duration();
            spans.push((start, end));
            let mut exchange = |after: f64, outgoing: usize| {
                let at = end + Micros::from_secs_f64(after);
                cells.extend(std::iter::repeat_n(Cell::new(at, Outgoing), outgoing));
                cells.push(Cell::new(at + QUICKEST_ANSWER, Incoming));
            };
            // Box and Muller's transform.
            let (radius, angle) = (1.0 - rng.random::<f64>(), rng.random::<f64>());
            let normal = (-2.0 * radius.ln()).sqrt() * (std::f64::consts::TAU * angle).cos();
            let reading = (25.0 * normal.exp()).min(300.0);
            let mut beacon = rng.random_range(10.0..30.0);
            while beacon < reading {
                exchange(beacon, 2);
                beacon += if rng.random_bool(0.1) { reading } else { rng.random_range(10.0..30.0) };
            }
            (0..3).for_each(|_| exchange(rng.random_range(0.0..90.0), 1));
            start = end + Micros::from_secs_f64(reading);
        }
        Self { trace: Trace::new(cells), visits: spans }
    }

    /// All its cells.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// For each visit, the index of its first cell.
    pub fn starts(&self) -> impl Iterator<Item = usize> {
        self.visits.iter().map(|&(first, _)| self.trace.partition_point(|cell| cell.time() < first))
    }

    /// Each visit's part of the `wire` and the `decisions` that came of defending the session.
    pub fn sightings(&self, wire: &[(Cell, bool)], decisions: &[Decision]) -> Vec<Sighting> {
        // Each direction's cells leave in order, so the n-th real frame is the n-th cell.
        let mut sent = [Outgoing, Incoming].map(|direction| {
            wire.iter().filter(move |(cell, real)| *real && cell.direction() == direction)
        });
        let mut leave =
            |cell: &Cell| sent[cell.direction() as usize].next().map(|frame| frame.0.time());
        let left: Vec<_> =
            self.trace.iter().map(|cell| leave(cell).unwrap_or(Micros::NEVER)).collect();
        let spans = self.visits.iter().map(|&(first, last)| {
            let from = self.trace.partition_point(|cell| cell.time() < first);
            let times = left[from..self.trace.partition_point(|cell| cell.time() <= last)].iter();
            (times.clone().copied().min().unwrap_or(first), times.copied().max().unwrap_or(last))
        });
        let spans: Vec<_> = spans.collect();
        let sighting = |(index, &(first, last)): (usize, &(Micros, Micros))| {
            let (first, last) = (Moment::at(first), Moment::at(last));
            let since =
                decisions.partition_point(|decision| decision.at <= first).saturating_sub(1);
            let mut own = decisions[since..].iter().take_while(|decision| decision.at <= last);
            let origin =
                own.find(|one| one.choice == Choice::Surge).map_or(first, |surge| surge.at);
            let end =
                spans.get(index + 1).map_or(Moment::NEVER, |next| last.max(Moment::at(next.0)));
            let frame = |time| wire.partition_point(|(cell, _)| Moment::at(cell.time()) < time);
            let known = &decisions[..decisions.partition_point(|decision| decision.at < end)];
            Sighting {
                frames: frame(origin)..frame(end),
                observed: Observed::around(known, origin),
            }
        };
        spans.iter().enumerate().map(sighting).collect()
    }
}
