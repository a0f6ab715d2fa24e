//! How many bytes one load adds, and where.

use std::iter::repeat_n;

use rand::{CryptoRng, RngExt};

use crate::dummy::LARGEST_DUMMY;
use crate::references::References;

/// What a relay cell carries of a stream.
const CELL: usize = 498;
/// A client answers this many cells with a SENDME, which ends a burst (tor's proposal 324).
const SENDME_EVERY: usize = 31;
/// Opening a stream, and a request's head.
const REQUEST_CELLS: u32 = 2;
/// Each dummy holds one of a browser's six connections for a round trip.
const MOST_DUMMIES: usize = 16;
/// Many HTTP programs refuse a header line of over 8 KiB.
const LARGEST_HEADER: usize = 7 << 10;
/// With the dummies' own limits, this bounds a load whatever the bundle says.
const LARGEST_COMMENT: usize = LARGEST_DUMMY;
/// A walk changes no later burst.
const MOST_BURSTS: usize = 750;
/// Random padding spends this share of a mean reference, which is about what the walk spends.
const RANDOM_PERCENT: usize = 60;

/// How the padding of a load is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Padding {
    /// An amount that does not depend on the page, cut into a random number of pieces.
    #[default]
    Random,
    /// The paper's walk, from the page's estimated bursts toward the bundle's references. Once the
    /// bundle has run out, loads get random padding.
    Walk,
}

/// The bytes that one load adds.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    /// At the end of the page.
    pub(crate) comment: usize,
    /// To the head of each of the page's objects. Those past its end get [`header_padding`].
    pub(crate) headers: Vec<usize>,
    pub(crate) dummies: Vec<usize>,
}

impl Padding {
    /// `sizes` has the bytes of the page, and then of each of its known objects.
    pub(crate) fn plan(
        self,
        sizes: &[usize],
        references: &References,
        rng: &mut impl CryptoRng,
    ) -> Plan {
        let survey = references.survey(rng);
        let walked = (self == Self::Walk).then(|| {
            let estimate = Estimate::of(sizes, survey.most_bursts);
            references.walk(&estimate.bursts, rng).map(|walked| estimate.realize(&walked))
        });
        let mean = survey.mean_cells * CELL * RANDOM_PERCENT / 100;
        walked.flatten().unwrap_or_else(|| Plan::random(mean, rng))
    }
}

/// For an answer that no plan has foreseen.
pub(crate) fn header_padding(rng: &mut impl CryptoRng) -> usize {
    rng.random_range(1..=LARGEST_HEADER)
}

impl Plan {
    fn random(mean: usize, rng: &mut impl CryptoRng) -> Self {
        let total = rng.random_range(0..=2 * mean);
        let count = rng.random_range(1..=MOST_DUMMIES);
        let mut cuts: Vec<_> = (0..count).map(|_| rng.random_range(0..=total)).collect();
        cuts.push(total);
        cuts.sort_unstable();
        let dummies = cuts.windows(2).map(|pair| pair[1] - pair[0]).collect();
        Self { comment: cuts[0], headers: Vec::new(), dummies }.bounded()
    }

    /// For a page that cannot take a comment.
    pub(crate) fn without_comment(mut self) -> Self {
        self.dummies.push(std::mem::take(&mut self.comment));
        self.bounded()
    }

    /// Moves what is past a piece's limit to dummies with room. What finds none is dropped.
    fn bounded(mut self) -> Self {
        let cut = |size: &mut usize, most: usize| std::mem::replace(size, most.min(*size)) - *size;
        let mut excess = cut(&mut self.comment, LARGEST_COMMENT);
        excess += self.headers.iter_mut().map(|size| cut(size, LARGEST_HEADER)).sum::<usize>();
        excess += self.dummies.drain(MOST_DUMMIES.min(self.dummies.len())..).sum::<usize>();
        let total = excess + self.dummies.iter().sum::<usize>();
        let needed = total.div_ceil(LARGEST_DUMMY).min(MOST_DUMMIES);
        self.dummies.resize(needed.max(self.dummies.len()), 0);
        excess += self.dummies.iter_mut().map(|size| cut(size, LARGEST_DUMMY)).sum::<usize>();
        for size in &mut self.dummies {
            *size += excess;
            excess = cut(size, LARGEST_DUMMY);
        }
        self
    }
}

/// A load's bursts, as if its answers came one after another.
struct Estimate {
    bursts: Vec<u32>,
    /// How many pairs of an outgoing and an incoming burst each answer has.
    pairs: Vec<usize>,
}

impl Estimate {
    /// A walk only grows the bursts that it is given. So single cells follow the page's own, up to
    /// `length` bursts, and those that it grows become dummies.
    fn of(sizes: &[usize], length: usize) -> Self {
        let (mut bursts, mut pairs) = (Vec::new(), Vec::new());
        for size in sizes {
            let (cells, start) = (size / CELL + 1, bursts.len());
            for sent in (0..cells).step_by(SENDME_EVERY).take((MOST_BURSTS - start) / 2) {
                let outgoing = if sent == 0 { REQUEST_CELLS } else { 1 };
                bursts.extend([outgoing, (cells - sent).min(SENDME_EVERY) as u32]);
            }
            pairs.push((bursts.len() - start) / 2);
        }
        let length = length.min(MOST_BURSTS).next_multiple_of(2);
        bursts.extend(repeat_n(1, length.saturating_sub(bursts.len())));
        Self { bursts, pairs }
    }

    /// Incoming cells pad the answer that they fall in. A server cannot send outgoing cells, but
    /// each dummy makes the browser send some.
    fn realize(&self, walked: &[u32]) -> Plan {
        let added: Vec<_> = walked.iter().zip(&self.bursts).map(|(new, old)| new - old).collect();
        let requests = added.iter().step_by(2).sum::<u32>() / REQUEST_CELLS;
        let mut incoming = added.iter().skip(1).step_by(2).map(|&cells| cells as usize * CELL);
        let mut answers = self.pairs.iter().map(|&pairs| incoming.by_ref().take(pairs).sum());
        let (comment, headers) = (answers.next().unwrap_or(0), answers.collect());
        let rest: Vec<_> = incoming.filter(|&bytes| bytes > 0).collect();
        let mut dummies = vec![0; (requests as usize).clamp(1, MOST_DUMMIES)];
        for (position, bytes) in rest.iter().enumerate() {
            let dummy = position * dummies.len() / rest.len();
            dummies[dummy] += bytes;
        }
        Plan { comment, headers, dummies }.bounded()
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;

    fn total(plan: &Plan) -> usize {
        plan.comment + plan.headers.iter().chain(&plan.dummies).sum::<usize>()
    }

    #[test]
    fn a_walks_cells_go_to_the_answers_that_they_fall_in() {
        let estimate = Estimate::of(&[40 * CELL, 0, 100], 12);
        assert_eq!(estimate.bursts, [2, 31, 1, 10, 2, 1, 2, 1, 1, 1, 1, 1]);
        let plan = estimate.realize(&[2, 33, 3, 11, 2, 6, 2, 21, 3, 8, 1, 10]);
        let dummies = vec![(7 + 20) * CELL - LARGEST_HEADER, 9 * CELL];
        let headers = vec![5 * CELL, LARGEST_HEADER];
        assert_eq!(plan, Plan { comment: 3 * CELL, headers, dummies });
    }

    #[test]
    fn a_huge_page_has_a_short_estimate() {
        assert_eq!(Estimate::of(&[usize::MAX, 5], 9_999).bursts.len(), MOST_BURSTS);
    }

    #[test]
    fn random_padding_spends_its_mean_and_no_bundle_lifts_the_limits() {
        let rng = &mut StdRng::seed_from_u64(1);
        let spent: usize = (0..2_000).map(|_| total(&Plan::random(500_000, rng))).sum();
        assert!((480_000..520_000).contains(&(spent / 2_000)));
        let plan = Plan::random(1 << 40, rng);
        assert_eq!(total(&plan), LARGEST_COMMENT + MOST_DUMMIES * LARGEST_DUMMY);
        assert_eq!(plan.without_comment().dummies, [LARGEST_DUMMY; MOST_DUMMIES]);
    }
}
