//! A random forest: the attacker behind every estimate of exposure.
//!
//! The trees are extremely randomized (Geurts, Ernst and Wehenkel, 2006): each split is the best
//! of a few random ones. That needs no sorting, so they train quickly.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

/// Trained trees.
#[derive(Debug)]
pub struct Forest {
    trees: Vec<Tree>,
    classes: usize,
}

impl Forest {
    /// Grows `trees` trees on `examples`, which are rows of equal length with their classes.
    /// No leaf holds fewer than `smallest_leaf` examples.
    pub fn train<Row: AsRef<[f32]> + Sync>(
        examples: &[(Row, usize)],
        trees: usize,
        smallest_leaf: usize,
        seed: u64,
    ) -> Self {
        let width = examples.first().map_or(0, |(row, _)| row.as_ref().len());
        let column = |at: usize| examples.iter().map(|(row, _)| row.as_ref()[at]).collect();
        let labels: Vec<_> = examples.iter().map(|&(_, class)| class as u32).collect();
        let classes = labels.iter().max().map_or(0, |&last| last as usize + 1);
        let columns: Vec<Vec<f32>> = (0..width).map(column).collect();
        let varied = |&at: &usize| columns[at].iter().any(|&x| x != columns[at][0]);
        let useful: Vec<_> = (0..width).filter(varied).collect();
        let grow = |index: usize| {
            let mut grower = Grower {
                columns: &columns,
                useful: &useful,
                labels: &labels,
                smallest_leaf: smallest_leaf.max(1),
                counts: vec![[0; 2]; classes],
                rng: SmallRng::seed_from_u64(seed.wrapping_mul(1 << 20).wrapping_add(index as u64)),
            };
            grower.grow()
        };
        Self { trees: (0..trees).into_par_iter().map(grow).collect(), classes }
    }

    /// The share of the vote for each class.
    pub fn probabilities(&self, row: &[f32]) -> Vec<f32> {
        let mut votes = vec![0.0; self.classes];
        for tree in &self.trees {
            for &(class, share) in tree.leaf(row) {
                votes[class as usize] += share / self.trees.len() as f32;
            }
        }
        votes
    }
}

/// How many guesses come before `class`, when guessing by falling score and then by index.
pub fn rank(scores: &[f32], class: usize) -> usize {
    let Some(&own) = scores.get(class) else { return usize::MAX };
    let before = |&(other, &score): &(usize, &f32)| score > own || (score == own && other < class);
    scores.iter().enumerate().filter(before).count()
}

#[derive(Debug)]
struct Tree {
    nodes: Vec<Node>,
    /// For each leaf in turn, its classes with their shares of its examples. A leaf can hold a
    /// large part of all examples, since under a good defense many look the same.
    shares: Vec<(u32, f32)>,
}

#[derive(Clone, Copy, Debug)]
enum Node {
    /// Its two children stand side by side, from `low`.
    Split {
        feature: u32,
        threshold: f32,
        low: u32,
    },
    Leaf {
        start: u32,
        end: u32,
    },
}

impl Tree {
    fn leaf(&self, row: &[f32]) -> &[(u32, f32)] {
        let mut at = 0;
        loop {
            match self.nodes[at] {
                Node::Split { feature, threshold, low } => {
                    at = low as usize + usize::from(row[feature as usize] > threshold);
                }
                Node::Leaf { start, end } => return &self.shares[start as usize..end as usize],
            }
        }
    }
}

struct Grower<'a> {
    columns: &'a [Vec<f32>],
    useful: &'a [usize],
    labels: &'a [u32],
    smallest_leaf: usize,
    /// Examples of each class on each side of a split. All zero between splits.
    counts: Vec<[u32; 2]>,
    rng: SmallRng,
}

impl Grower<'_> {
    fn grow(&mut self) -> Tree {
        let mut order: Vec<u32> = (0..self.labels.len() as u32).collect();
        let mut nodes = vec![Node::Leaf { start: 0, end: order.len() as u32 }];
        // Depth first, so that a small node finds its examples still in the processor's cache.
        let mut open = vec![0];
        while let Some(next) = open.pop()
            && let Node::Leaf { start, end } = nodes[next]
        {
            let members = &mut order[start as usize..end as usize];
            if let Some((feature, threshold)) = self.best_split(members) {
                let mut below = 0;
                for at in 0..members.len() {
                    let is_below = self.columns[feature][members[at] as usize] <= threshold;
                    members.swap(at, below);
                    below += usize::from(is_below);
                }
                let (middle, low) = (start + below as u32, nodes.len() as u32);
                nodes[next] = Node::Split { feature: feature as u32, threshold, low };
                nodes
                    .extend([Node::Leaf { start, end: middle }, Node::Leaf { start: middle, end }]);
                open.extend([low as usize + 1, low as usize]);
            }
        }
        let mut classes: Vec<_> = order.iter().map(|&at| self.labels[at as usize]).collect();
        let mut shares = Vec::new();
        for node in &mut nodes {
            let Node::Leaf { start, end } = node else { continue };
            let (leaf, first) = (&mut classes[*start as usize..*end as usize], shares.len());
            leaf.sort_unstable();
            let share = |same: &[u32]| (same[0], same.len() as f32 / leaf.len() as f32);
            shares.extend(leaf.chunk_by(u32::eq).map(share));
            (*start, *end) = (first as u32, shares.len() as u32);
        }
        Tree { nodes, shares }
    }

    fn best_split(&mut self, members: &[u32]) -> Option<(usize, f32)> {
        let first = self.labels[*members.first()? as usize];
        let pure = members.iter().all(|&at| self.labels[at as usize] == first);
        if pure || members.len() < 2 * self.smallest_leaf || self.useful.is_empty() {
            return None;
        }
        let wanted = self.useful.len().isqrt().max(3);
        let (mut best, mut best_purity, mut tried) = (None, 0.0, 0);
        for _ in 0..4 * wanted {
            let feature = self.useful[self.rng.random_range(0..self.useful.len())];
            let pivot = members[self.rng.random_range(0..members.len())];
            let threshold = self.columns[feature][pivot as usize];
            let Some(purity) = self.purity(members, feature, threshold) else { continue };
            if purity > best_purity {
                (best, best_purity) = (Some((feature, threshold)), purity);
            }
            tried += 1;
            if tried == wanted {
                break;
            }
        }
        best
    }

    /// Gini purity summed over both sides, or `None` if a side is too small.
    fn purity(&mut self, members: &[u32], feature: usize, threshold: f32) -> Option<f64> {
        let column = &self.columns[feature];
        let mut above = 0;
        for &at in members {
            let side = usize::from(column[at as usize] > threshold);
            self.counts[self.labels[at as usize] as usize][side] += 1;
            above += side;
        }
        let mut squares = [0u64; 2];
        let mut drain = |counts: &mut [u32; 2]| {
            let [low, high] = std::mem::take(counts).map(u64::from);
            squares = [squares[0] + low * low, squares[1] + high * high];
        };
        if members.len() < self.counts.len() {
            members
                .iter()
                .for_each(|&at| drain(&mut self.counts[self.labels[at as usize] as usize]));
        } else {
            self.counts.iter_mut().for_each(drain);
        }
        let below = members.len() - above;
        (below.min(above) >= self.smallest_leaf)
            .then(|| squares[0] as f64 / below as f64 + squares[1] as f64 / above as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accuracy(label: impl Fn(&[f32; 4], &mut SmallRng) -> usize) -> f64 {
        let mut rng = SmallRng::seed_from_u64(1);
        let example = |_| {
            let row = rng.random();
            (row, label(&row, &mut rng))
        };
        let examples: Vec<_> = (0..2_000).map(example).collect();
        let forest = Forest::train(&examples[..1_500], 30, 1, 1);
        let named =
            |(row, class): &&([f32; 4], usize)| rank(&forest.probabilities(row), *class) == 0;
        examples[1_500..].iter().filter(named).count() as f64 / 500.0
    }

    #[test]
    fn it_learns_a_checkerboard_and_nothing_from_noise() {
        assert!(accuracy(|row, _| usize::from((row[0] > 0.5) != (row[2] > 0.5))) > 0.93);
        assert!(accuracy(|_, rng| rng.random_range(0..2)) < 0.58);
    }

    #[test]
    fn a_tie_is_not_a_win_for_both() {
        assert_eq!([0, 1, 2].map(|class| rank(&[0.4, 0.4, 0.2], class)), [0, 1, 2]);
    }
}
