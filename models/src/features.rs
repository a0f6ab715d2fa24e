//! What the network sees of a burst sequence. `docs/format.md` states the same in prose.
//!
//! Summaries in place of convolutions keep a call to a few microseconds, and its cost the same
//! for any trace.

use mockingbird_schema::DETECTOR_BURSTS;

const FIRST_BURSTS: usize = 24;
const LAST_BURSTS: usize = 8;
/// The incoming cells are cut into this many equal parts.
const PARTS: usize = 32;
/// They are also cut at 8 cells and at each √2 times as many.
const MARKS: usize = 24;
const SIZE_CLASSES: usize = 10;
/// Sites differ in their totals by a few percent, which a network resolves far sooner from waves
/// of several lengths than from one number.
const WAVES: usize = 5;

/// How many numbers the network takes.
pub const FEATURES: usize =
    3 * (1 + 2 * WAVES) + FIRST_BURSTS + LAST_BURSTS + 2 * SIZE_CLASSES + 2 * PARTS + MARKS;

/// The network's input.
pub type Features = [f32; FEATURES];

/// The features of as much of `bursts` as the detector reads.
pub fn detector_features(bursts: &[u32]) -> Features {
    features(&bursts.iter().take(DETECTOR_BURSTS).map(|&size| size as f32).collect::<Vec<_>>())
}

/// The features of `bursts`, which are sizes in cells and start with an outgoing burst.
pub fn features(bursts: &[f32]) -> Features {
    let mut features = [0.0; FEATURES];
    let (totals, rest) = features.split_at_mut(3 * (1 + 2 * WAVES));
    let (counts, shares) = rest.split_at_mut(rest.len() - PARTS);
    let (first, rest) = counts.split_at_mut(FIRST_BURSTS);
    let (last, rest) = rest.split_at_mut(LAST_BURSTS);
    let (classes, rest) = rest.split_at_mut(2 * SIZE_CLASSES);
    let (parts, marks) = rest.split_at_mut(PARTS);

    let mut cells = [0.0; 2];
    for (position, &size) in bursts.iter().enumerate() {
        cells[position % 2] += size;
        let class = (size as u32).max(1).ilog2() as usize;
        classes[position % 2 * SIZE_CLASSES + class.min(SIZE_CLASSES - 1)] += 1.0;
    }
    let [outgoing, incoming] = cells;
    first.iter_mut().zip(bursts).for_each(|(feature, &size)| *feature = size);
    // Counted back from an incoming burst, so that each feature keeps one direction.
    let ending = bursts[..bursts.len() & !1].iter().rev();
    last.iter_mut().zip(ending).for_each(|(feature, &size)| *feature = size);

    let (mut received, mut mark, mut next_mark) = (0.0, 0, 8.0);
    for pair in bursts.chunks(2) {
        parts[((received * PARTS as f32 / incoming.max(1.0)) as usize).min(PARTS - 1)] += pair[0];
        while received >= next_mark && mark + 1 < MARKS {
            (mark, next_mark) = (mark + 1, next_mark * std::f32::consts::SQRT_2);
        }
        marks[mark] += pair[0];
        received += pair.get(1).copied().unwrap_or(0.0);
    }
    let mut sent = 0.0;
    for (share, part) in shares.iter_mut().zip(parts) {
        sent += *part;
        *share = sent / outgoing.max(1.0);
    }

    for count in counts {
        *count = (1.0 + *count).ln();
    }
    let sums = [outgoing, incoming, bursts.len() as f32];
    for (group, sum) in totals.as_chunks_mut::<{ 1 + 2 * WAVES }>().0.iter_mut().zip(sums) {
        group[0] = (1.0 + sum).ln();
        let (mut sine, mut cosine) = (2.0 * group[0]).sin_cos();
        for wave in group[1..].as_chunks_mut().0 {
            *wave = [sine, cosine];
            (sine, cosine) = (2.0 * sine * cosine, cosine * cosine - sine * sine);
        }
    }
    features
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_shapes_give_finite_features() {
        for bursts in [&[][..], &[0.0], &[0.0, 7.0], &[4e9; 2_000]] {
            assert!(features(bursts).iter().all(|feature| feature.is_finite()));
        }
    }

    #[test]
    fn features_stand_where_the_format_says() {
        let features = features(&[2.0, 30.0, 1.0, 10.0]);
        let expected = [
            (0, 4f32.ln()),
            (11, 41f32.ln()),
            (12, (2.0 * 41f32.ln()).sin()),
            (21, (32.0 * 41f32.ln()).cos()),
            (22, 5f32.ln()),
            (34, 31f32.ln()),
            (57, 11f32.ln()),
            (79, 2f32.ln()),
            (85 + 24, 2f32.ln()),
            (117 + 4, 2f32.ln()),
            (141, 2.0 / 3.0),
        ];
        for (at, value) in expected {
            assert!((features[at] - value).abs() < 1e-4, "feature {at} is {}", features[at]);
        }
    }
}
