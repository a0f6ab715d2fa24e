//! When to ask for the next bundle. Visits have no say in it.

use std::time::Duration;

use mockingbird_schema::{UnixTime, Validity};
use rand::{Rng, RngExt};

const FIRST_RETRY: Duration = Duration::from_secs(10);
const SLOWEST_RETRY: Duration = Duration::from_hours(1);
/// A client that was away when its refresh fell due may be gone again soon.
const CATCHING_UP: Duration = Duration::from_mins(5);

/// Chooses the time of each refresh. `Directory::keep_fresh` follows it, and so can a caller that
/// fetches bundles in its own way.
#[derive(Clone, Debug, Default)]
pub struct RefreshPolicy {
    /// The window that the last choice was made for.
    planned_for: Option<Validity>,
    retry: Duration,
}

impl RefreshPolicy {
    /// When to try next, given the validity of the bundle in hand. Call it at the start and after
    /// each try.
    ///
    /// For a new bundle, it picks a random time in the period after the next one is due, so that
    /// clients neither crowd the mirrors nor keep a rhythm that would mark them. Once that period is
    /// over, it picks one within five minutes. For the same bundle again, or none, it backs off
    /// with jitter.
    pub fn next_try(
        &mut self,
        held: Option<Validity>,
        now: UnixTime,
        rng: &mut impl Rng,
    ) -> UnixTime {
        let mut between = |low: Duration, high: Duration| {
            Duration::from_secs(rng.random_range(low.as_secs()..=high.max(low).as_secs()))
        };
        if held != self.planned_for {
            (self.planned_for, self.retry) = (held, Duration::ZERO);
            if let Some(held) = held.filter(|held| held.check(now, Duration::ZERO).is_ok()) {
                let from = held.fresh_until.max(now);
                let period = held.fresh_until.since(held.valid_after);
                let window = (held.fresh_until + period).since(from).max(period.min(CATCHING_UP));
                // The second half of what is left of the validity is for retries.
                let longest = window.min(held.valid_until.since(from) / 2);
                return from + between(Duration::from_secs(1), longest);
            }
        }
        let wait = self.retry;
        self.retry =
            between(FIRST_RETRY.max(wait / 2), (3 * wait).clamp(2 * FIRST_RETRY, SLOWEST_RETRY));
        now + wait
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;

    const DAY: u64 = 86_400;

    fn published_on(day: u64) -> Validity {
        let at = |days| UnixTime((day + days) * DAY);
        Validity { valid_after: at(0), fresh_until: at(1), valid_until: at(7) }
    }

    #[test]
    fn a_year_with_outages_never_leaves_the_client_without_a_bundle() {
        let (mut policy, mut rng) = (RefreshPolicy::default(), StdRng::seed_from_u64(1));
        let (mut now, mut held, mut tries) = (UnixTime(0), None::<Validity>, 0);
        let mut hours = std::collections::BTreeSet::new();
        while now.0 < 365 * DAY {
            now = policy.next_try(held, now, &mut rng);
            assert!(held.is_none_or(|held| held.fresh_until < now && now < held.valid_until));
            tries += 1;
            // The mirrors are down for four days in each fifty.
            if now.0 / DAY % 50 < 46 {
                held = Some(published_on(now.0 / DAY));
                hours.insert(now.0 % DAY / 3_600);
            }
        }
        assert_eq!(hours.len(), 24);
        assert!((365..2_000).contains(&tries), "{tries} tries");
    }

    #[test]
    fn a_client_that_runs_ten_minutes_a_week_refreshes_each_time() {
        let mut rng = StdRng::seed_from_u64(3);
        for day in (0..700).step_by(7) {
            let start = UnixTime((day + 6) * DAY);
            let due = RefreshPolicy::default().next_try(Some(published_on(day)), start, &mut rng);
            assert!(start < due && due.since(start) < Duration::from_mins(10));
        }
    }

    #[test]
    fn with_no_usable_bundle_it_tries_at_once_and_then_backs_off() {
        for held in [None, Some(published_on(0))] {
            let (mut policy, mut rng) = (RefreshPolicy::default(), StdRng::seed_from_u64(2));
            let now = UnixTime(9 * DAY);
            let waits: Vec<_> =
                (0..60).map(|_| policy.next_try(held, now, &mut rng).since(now)).collect();
            assert_eq!(waits[0], Duration::ZERO);
            assert!(waits[1..].iter().all(|wait| (FIRST_RETRY..=SLOWEST_RETRY).contains(wait)));
            assert!(waits[59] > Duration::from_secs(600));
        }
    }
}
