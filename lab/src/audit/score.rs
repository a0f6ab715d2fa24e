//! From an attacker's scores to the figures of a report.

use mockingbird_models::rank;
use mockingbird_replay::Tally;
use mockingbird_schema::{Cost, Site};

use super::report::{AttackResult, CostResult, ExposedSite, OpenWorld, Spread};
use crate::Attacker;
use crate::experiment::{Scored, named_within};

const VISITS_TOGETHER: usize = 5;
const MOST_EXPOSED: usize = 10;
/// Added to the guesses of a site when ranking, so that one lucky guess does not lead.
const UNLUCKY_GUESSES: usize = 3;

/// `closed` is in order of class.
pub(super) fn attack(
    attacker: Attacker,
    sites: &[&Site],
    closed: &[Scored],
    open: Option<&[Scored]>,
) -> AttackResult {
    let within = |guesses: usize, visits: &[Scored]| named_within(guesses, visits, sites.len());
    let top1 = within(1, closed);
    AttackResult {
        attacker,
        top1,
        margin: 1.96 * (top1 * (1.0 - top1) / closed.len() as f32).sqrt(),
        top2: within(2, closed),
        top10: within(10, closed),
        five_visits: five_visits(closed, sites.len()),
        open_world: open.map(|open| open_world(open, sites.len())),
        most_exposed: most_exposed(closed, sites),
    }
}

/// `closed` is in order of class.
pub(crate) fn five_visits(closed: &[Scored], sites: usize) -> Option<f32> {
    let sum = |visits: &[Scored]| {
        let total = |class: usize| visits.iter().map(|(scores, _)| scores[class]).sum();
        ((0..sites).map(total).collect(), visits[0].1)
    };
    let by_site = closed.chunk_by(|a, b| a.1 == b.1);
    let together: Vec<Scored> = by_site
        .flat_map(|visits| visits.as_chunks::<VISITS_TOGETHER>().0)
        .map(|visits| sum(visits))
        .collect();
    (!together.is_empty()).then(|| named_within(1, &together, sites))
}

/// A site that is the guess for every short visit is always named, and yet not exposed. So sites
/// are ranked by how often the guess is right.
pub(crate) fn most_exposed(closed: &[Scored], sites: &[&Site]) -> Vec<ExposedSite> {
    let mut counts = vec![[0; 3]; sites.len()];
    for (scores, class) in closed {
        let better = |best: usize, other| if scores[other] > scores[best] { other } else { best };
        let guess = (0..sites.len()).fold(0, better);
        counts[*class][0] += 1;
        counts[guess][1] += 1;
        counts[guess][2] += usize::from(guess == *class);
    }
    let exposure = |(&site, [visits, guesses, right]): (&&Site, [usize; 3])| ExposedSite {
        site: site.clone(),
        named: share(right, visits),
        visits,
        guesses,
        right,
    };
    let all = sites.iter().zip(counts).map(exposure);
    let mut exposed: Vec<_> = all.filter(|site| site.right > 0).collect();
    let sureness = |site: &ExposedSite| share(site.right, site.guesses + UNLUCKY_GUESSES);
    exposed.sort_by(|a, b| sureness(b).total_cmp(&sureness(a)));
    exposed.truncate(MOST_EXPOSED);
    exposed
}

/// The attacker raises an alarm when its best site leads the open world by some threshold. It is
/// granted the threshold that gives it the best F1 score.
fn open_world(visits: &[Scored], sites: usize) -> OpenWorld {
    let lead =
        |scores: &[f32]| scores[..sites].iter().copied().fold(f32::MIN, f32::max) - scores[sites];
    let is_right = |(scores, class): &Scored| *class < sites && rank(&scores[..sites], *class) == 0;
    let mut alarms: Vec<_> = visits.iter().map(|visit| (lead(&visit.0), is_right(visit))).collect();
    alarms.sort_by(|a, b| b.0.total_cmp(&a.0));
    let monitored = visits.iter().filter(|(_, class)| *class < sites).count();
    let (mut raised, mut right, mut best) = (0, 0, (0, 0));
    for tied in alarms.chunk_by(|a, b| a.0 == b.0) {
        raised += tied.len();
        right += tied.iter().filter(|&&(_, is_right)| is_right).count();
        if share(right, raised + monitored) > share(best.0, best.1 + monitored) {
            best = (right, raised);
        }
    }

    let mut by_doubt: Vec<_> =
        visits.iter().map(|(scores, class)| (doubt(scores, sites), *class == sites)).collect();
    by_doubt.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut listed_below, mut ordered_pairs) = (0.0, 0.0);
    for tied in by_doubt.chunk_by(|a, b| a.0 == b.0) {
        let unlisted = tied.iter().filter(|&&(_, unlisted)| unlisted).count() as f64;
        let listed = tied.len() as f64 - unlisted;
        ordered_pairs += unlisted * (listed_below + listed / 2.0);
        listed_below += listed;
    }
    let pairs = monitored * (visits.len() - monitored);
    OpenWorld {
        precision: share(best.0, best.1),
        recall: share(best.0, monitored),
        listed_auc: (ordered_pairs / pairs.max(1) as f64) as f32,
    }
}

/// The logarithm of the odds for the open world against all the sites together.
fn doubt(scores: &[f32], sites: usize) -> f32 {
    let best = scores[..sites].iter().copied().fold(f32::MIN, f32::max);
    scores[sites]
        - best
        - scores[..sites].iter().map(|score| (score - best).exp()).sum::<f32>().ln()
}

pub(super) fn cost(tallies: &[Tally]) -> CostResult {
    let spread = |figure: fn(Cost) -> f32| {
        let mut each: Vec<_> = tallies.iter().map(|tally| figure(tally.cost())).collect();
        each.sort_by(f32::total_cmp);
        let percentile = |percent: usize| each[(each.len() - 1) * percent / 100];
        Spread {
            overall: figure(tallies.iter().copied().sum::<Tally>().cost()),
            median: percentile(50),
            p95: percentile(95),
        }
    };
    CostResult {
        extra_cells: spread(|cost| cost.extra_cells),
        extra_time: spread(|cost| cost.extra_time),
    }
}

fn share(part: usize, whole: usize) -> f32 {
    part as f32 / whole.max(1) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_visits_can_name_what_most_single_ones_miss() {
        let sites: [Site; 2] = ["a", "b"].map(|name| name.parse().unwrap());
        let mut closed = vec![(vec![0.0, 1.0, 9.0], 0); 4];
        closed.extend([(vec![9.0, 0.0, 0.0], 0), (vec![0.0, 1.0, 0.0], 1)]);
        let result = attack(Attacker::Forest, &sites.each_ref(), &closed, None);
        assert_eq!((result.top1, result.top2, result.five_visits), (2.0 / 6.0, 1.0, Some(1.0)));
        // The second site is always named, but so are most visits to the first.
        let exposed = result.most_exposed.iter().map(|one| (&one.site, one.right, one.guesses));
        assert!(exposed.eq([(&sites[0], 1, 1), (&sites[1], 1, 5)]));
    }

    #[test]
    fn the_open_world_is_scored_at_the_attackers_best_threshold() {
        let visit = |lead: f32, class| (vec![lead, -99.0, 0.0], class);
        let visits = [visit(5.0, 0), visit(4.0, 2), visit(3.0, 0), visit(2.0, 1), visit(1.0, 2)];
        let OpenWorld { precision, recall, listed_auc } = open_world(&visits, 2);
        assert_eq!([precision, recall, listed_auc], [2.0 / 3.0; 3]);
        assert_eq!(open_world(&[visit(1.0, 0), visit(1.0, 2)], 2).listed_auc, 0.5);
    }
}
