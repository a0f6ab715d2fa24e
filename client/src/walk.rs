//! The walk: Mockingbird itself, by the rule that the paper's authors released.

use mockingbird_schema::{Bursts, DETECTOR_BURSTS, References, WalkRules};
use rand::{Rng, RngExt};

use crate::plan::{Duplex, PlanOptions, Targets};

/// Sums run in this many independent lanes, so that the compiler may vectorize them.
const LANES: usize = 16;
const WIDTH: usize = DETECTOR_BURSTS.next_multiple_of(LANES);

/// A finished walk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Walk {
    /// The padded bursts.
    pub bursts: Bursts,
    /// How many steps it took.
    pub steps: u32,
    /// How often it stalled and asked the detector.
    pub stalls: u32,
}

/// What each burst position is divided by.
#[derive(Debug)]
pub(crate) struct Space {
    maxima: [f32; WIDTH],
}

impl Space {
    pub(crate) fn new(references: &References) -> Self {
        let maximum = |position| references.maxima.get(position).map_or(1, |&size| 1.max(size));
        Self { maxima: std::array::from_fn(|position| maximum(position) as f32) }
    }

    /// Writes the scaled `bursts` over all of `point`, and gives the squared length of the rest.
    fn place(&self, bursts: &[u32], point: &mut [f32]) -> f32 {
        let read = &bursts[..bursts.len().min(DETECTOR_BURSTS)];
        let mut scaled = read.iter().zip(&self.maxima).map(|(&size, max)| size as f32 / max);
        point.fill_with(|| scaled.next().unwrap_or(0.0));
        scaled.map(|x| x * x).sum()
    }
}

/// A bundle's references and rules, ready to walk. [`Bundle::walker`](crate::Bundle::walker)
/// gives one, for research; a [`Schedule`](crate::Schedule) walks by itself.
#[derive(Clone, Copy, Debug)]
pub struct Walker<'a> {
    pub(crate) references: &'a References,
    pub(crate) space: &'a Space,
    pub(crate) rules: WalkRules,
    pub(crate) options: PlanOptions,
}

impl Walker<'_> {
    /// Pads `source`, a trace of the listed site `class`, toward other sites' references.
    ///
    /// At each stall, `confidence` gets the bursts so far and says how sure the detector is of
    /// `class`. A `class` that is no index of a listing leaves every site as a target.
    pub fn walk(
        &self,
        source: &[u32],
        class: usize,
        rng: &mut impl Rng,
        mut confidence: impl FnMut(&[f32]) -> f32,
    ) -> Walk {
        let rules = self.rules;
        let alpha = match self.options.duplex {
            Duplex::Full => rules.alpha_full_duplex,
            Duplex::Half => rules.alpha_half_duplex,
        };
        // A step multiplies, so positions past the source's end stay zero. They matter only
        // through the target's tail, a constant in the distance.
        let length = source.len().min(DETECTOR_BURSTS);
        let width = length.next_multiple_of(LANES);
        let mut buffers = [[0.0; WIDTH]; 3];
        let [x, target, scratch] = buffers.each_mut().map(|buffer| &mut buffer[..width]);
        self.space.place(source, x);

        let mut walk = Walk::default();
        let mut tail = self.draw_target(class, x, target, scratch, rng);
        while walk.steps < rules.most_steps {
            let distance = (squared_distance(x, target) + tail).sqrt();
            let added = if distance > 0.0 { step(x, target, alpha / distance) } else { 0.0 };
            walk.steps += 1;
            if walk.steps.is_multiple_of(rules.stall_check_every) && added < rules.stall {
                walk.stalls += 1;
                for ((size, x), max) in scratch.iter_mut().zip(&*x).zip(&self.space.maxima) {
                    *size = x * max;
                }
                if confidence(&scratch[..length]) < rules.confidence {
                    break;
                }
                tail = self.draw_target(class, x, target, scratch, rng);
            }
        }

        // A burst that has reached its target is a whole number, so plain rounding would repeat a
        // walk whenever it draws the same source and target. This dither averages out.
        let mut sizes = source.to_vec();
        for ((size, x), max) in sizes.iter_mut().zip(&x[..length]).zip(&self.space.maxima) {
            if *x > *size as f32 / max {
                *size = ((x * max + rng.random_range(-0.5..1.5)) as u32).max(*size);
            }
        }
        walk.bursts = Bursts(sizes);
        walk
    }

    /// Puts the nearest of a pool of references in `target` (equation 4), and gives its tail.
    fn draw_target(
        &self,
        class: usize,
        x: &[f32],
        target: &mut [f32],
        candidate: &mut [f32],
        rng: &mut impl Rng,
    ) -> f32 {
        let (mut nearest, mut nearest_tail) = (f32::INFINITY, 0.0);
        for _ in 0..self.rules.pool {
            let tail = self.space.place(self.draw_reference(class, rng), candidate);
            let distance = squared_distance(x, candidate) + tail;
            if distance < nearest {
                (nearest, nearest_tail) = (distance, tail);
                target.copy_from_slice(candidate);
            }
        }
        nearest_tail
    }

    fn draw_reference(&self, class: usize, rng: &mut impl Rng) -> &[u32] {
        let References { listings, open_world, .. } = self.references;
        let choices = match self.options.targets {
            Targets::OpenWorld => open_world,
            Targets::Listed => {
                let other =
                    rng.random_range(0..listings.len() - usize::from(class < listings.len()));
                &listings[other + usize::from(other >= class)].references
            }
        };
        &choices[rng.random_range(0..choices.len())]
    }
}

fn squared_distance(x: &[f32], target: &[f32]) -> f32 {
    let mut sums = [0.0; LANES];
    for (x, target) in x.as_chunks::<LANES>().0.iter().zip(target.as_chunks::<LANES>().0) {
        for lane in 0..LANES {
            sums[lane] += (target[lane] - x[lane]) * (target[lane] - x[lane]);
        }
    }
    sums.iter().sum()
}

/// Grows each burst that is below the target's, and gives the total added.
fn step(x: &mut [f32], target: &[f32], gain: f32) -> f32 {
    let mut sums = [0.0; LANES];
    for (x, target) in x.as_chunks_mut::<LANES>().0.iter_mut().zip(target.as_chunks::<LANES>().0) {
        for lane in 0..LANES {
            let shortfall = target[lane] - x[lane];
            let added = if shortfall > 0.0 { x[lane] * gain * shortfall } else { 0.0 };
            x[lane] += added;
            sums[lane] += added;
        }
    }
    sums.iter().sum()
}

#[cfg(test)]
mod tests;
