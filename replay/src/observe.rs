//! What an observer can take from a visit's decisions.

use mockingbird_molder::{Choice, Decision};
use mockingbird_schema::Micros;

/// A visit's decisions in brief. Times are seconds from the start of its first surge.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Observed {
    /// How long before that the murmur last changed.
    pub run_up: f32,
    /// How many surges there were.
    pub surges: f32,
    /// When the link first fell back to a murmur.
    pub first_end: f32,
    /// When it last did.
    pub last_end: f32,
    /// The time in surges and streams, weighted by each stream's rate over the surge's.
    pub volume: f32,
    /// The highest rung of any stream.
    pub peak: f32,
    /// When the last decision was made, which is the stop of a visit that is alone.
    pub end: f32,
    /// For each kind of decision, how many were made and when the first was.
    kinds: [[f32; 2]; 6],
    /// The kind and the time of each of the first decisions.
    firsts: [[f32; 2]; 16],
}

impl Observed {
    /// How many numbers [`row`](Self::row) gives.
    pub const WIDTH: usize = 10 + 2 * (6 + 16);

    /// For a visit that starts on a stopped link.
    pub fn of_visit(decisions: &[Decision]) -> Self {
        let surge = decisions.iter().find(|decision| decision.choice == Choice::Surge);
        Self::around(decisions, surge.or(decisions.first()).map_or(Micros::ZERO, |first| first.at))
    }

    /// For a visit whose first surge started at `origin`.
    pub fn around(decisions: &[Decision], origin: Micros) -> Self {
        let seconds =
            |decision: &Decision| (decision.at.as_secs_f64() - origin.as_secs_f64()) as f32;
        let (before, after) = decisions.split_at(decisions.partition_point(|one| one.at < origin));
        let mut seen =
            Self { run_up: before.last().map_or(0.0, |last| -seconds(last)), ..Self::default() };
        // The rate since the last decision, over the surge's.
        let mut rate = 0.0;
        for (index, decision) in after.iter().enumerate() {
            let at = seconds(decision);
            seen.volume += rate * (at - seen.end);
            seen.end = at;
            let (kind, code) = match decision.choice {
                Choice::Murmur { thinning } => {
                    if rate > 0.0 {
                        seen.first_end = if seen.last_end == 0.0 { at } else { seen.first_end };
                        (seen.last_end, rate) = (at, 0.0);
                    }
                    (usize::from(thinning > 0), -f32::from(thinning))
                }
                Choice::Surge => {
                    (seen.surges, rate) = (seen.surges + 1.0, 1.0);
                    (2, 20.0)
                }
                Choice::Stream { rungs } => {
                    let [outgoing, incoming] = rungs.map(f32::from);
                    (seen.peak, rate) = (seen.peak.max(incoming), (incoming / 2.0).exp2());
                    (3, 40.0 + incoming + outgoing / 64.0)
                }
                Choice::Stop => (4, -10.0),
                _ => (5, -20.0),
            };
            let [count, first] = &mut seen.kinds[kind];
            (*first, *count) = (if *count == 0.0 { at } else { *first }, *count + 1.0);
            if let Some(pair) = seen.firsts.get_mut(index) {
                *pair = [code, at];
            }
        }
        seen
    }

    /// All of it, as a row for a classifier.
    pub fn row(&self) -> [f32; Self::WIDTH] {
        let Self { run_up, surges, first_end, last_end, volume, peak, end, .. } = *self;
        let spans = [end - last_end, last_end - first_end, run_up + last_end];
        let summary =
            [run_up, surges, first_end, last_end, volume, peak, end].into_iter().chain(spans);
        let mut all = summary.chain(self.kinds.into_iter().chain(self.firsts).flatten());
        std::array::from_fn(|_| all.next().unwrap_or(0.0))
    }
}
