//! What an observer can take from a visit's decisions.

use mockingbird_molder::{Choice, Decision};
use mockingbird_schema::Moment;

/// A visit's decisions in brief. Times are seconds from the start of its first surge.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Observed {
    /// How long before that the last decision was made.
    pub run_up: f32,
    /// How long before that the first was, up to two minutes.
    pub lead_in: f32,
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
    kinds: [[f32; 2]; 7],
    /// The kind and the time of each of the first decisions.
    firsts: [[f32; 2]; 16],
    /// The same for the last decisions before the surge, latest first.
    lasts: [[f32; 2]; 3],
}

impl Observed {
    /// How many numbers [`row`](Self::row) gives.
    pub const WIDTH: usize = 11 + 2 * (7 + 16 + 3);

    /// For a visit that starts on a stopped link.
    pub fn of_visit(decisions: &[Decision]) -> Self {
        let surge = decisions.iter().find(|decision| decision.choice == Choice::Surge);
        Self::around(decisions, surge.or(decisions.first()).map_or(Moment::ZERO, |first| first.at))
    }

    /// For a visit whose first surge started at `origin`.
    pub fn around(decisions: &[Decision], origin: Moment) -> Self {
        let clock = |moment: Moment| moment.since_origin().as_secs_f64();
        let seconds = |decision: &Decision| (clock(decision.at) - clock(origin)) as f32;
        let (before, after) = decisions.split_at(decisions.partition_point(|one| one.at < origin));
        let mut seen =
            Self { run_up: before.last().map_or(0.0, |last| -seconds(last)), ..Self::default() };
        seen.lead_in = before.first().map_or(0.0, |first| -seconds(first)).min(120.0);
        for (pair, decision) in seen.lasts.iter_mut().zip(before.iter().rev()) {
            *pair = [kind_and_code(decision.choice).1, seconds(decision)];
        }
        // The rate since the last decision, over the surge's.
        let mut rate = 0.0;
        for (index, decision) in after.iter().enumerate() {
            let at = seconds(decision);
            seen.volume += rate * (at - seen.end);
            seen.end = at;
            match decision.choice {
                Choice::Murmur { .. } if rate > 0.0 => {
                    seen.first_end = if seen.last_end == 0.0 { at } else { seen.first_end };
                    (seen.last_end, rate) = (at, 0.0);
                }
                Choice::Surge => (seen.surges, rate) = (seen.surges + 1.0, 1.0),
                Choice::Stream { rungs: [_, incoming] } => {
                    let rung = f32::from(incoming);
                    (seen.peak, rate) = (seen.peak.max(rung), (rung / 2.0).exp2());
                }
                // Its rate hardly counts, but that there was one does.
                Choice::Probe { is_slow } => rate = if is_slow { 0.03 } else { 0.3 },
                _ => {}
            }
            let (kind, code) = kind_and_code(decision.choice);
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
        let Self { run_up, lead_in, surges, first_end, last_end, volume, peak, end, .. } = *self;
        let spans = [end - last_end, last_end - first_end, run_up + last_end];
        let summary = [run_up, lead_in, surges, first_end, last_end, volume, peak, end]
            .into_iter()
            .chain(spans);
        let mut all =
            summary.chain(self.kinds.into_iter().chain(self.firsts).chain(self.lasts).flatten());
        std::array::from_fn(|_| all.next().unwrap_or(0.0))
    }
}

/// An index for the kind of a choice, and a number for the choice itself.
fn kind_and_code(choice: Choice) -> (usize, f32) {
    match choice {
        Choice::Murmur { thinning } => (usize::from(thinning > 0), -f32::from(thinning)),
        Choice::Probe { is_slow } => (2, if is_slow { 5.0 } else { 10.0 }),
        Choice::Surge => (3, 20.0),
        Choice::Stream { rungs: [up, down] } => (4, 40.0 + f32::from(down) + f32::from(up) / 64.0),
        Choice::Stop => (5, -10.0),
        _ => (6, -20.0),
    }
}
