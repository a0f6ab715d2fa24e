//! Counts of cells in short windows of time, after CountMamba (IEEE S&P 2025).
//!
//! Each window has its cells each way, its clusters of cells, and the gap before it. CountMamba
//! gives the sequence to a network. A forest cannot follow a pattern that shifts in time, so here
//! windows are tallied by kind, and only coarse ones keep their place.

use mockingbird_schema::{Cell, Micros};

const WIDTHS: [Micros; 3] = [Micros(1_375), Micros(44_000), Micros(352_000)];
/// The width and the number of the windows that keep their place.
const TIMELINES: [(Micros, u64); 2] = [(Micros(704_000), 16), (Micros(5_632_000), 8)];

/// A row of the same length for any wire.
pub(crate) fn of(cells: &[Cell]) -> Vec<f32> {
    // The outgoing cells before each position, so that no window is counted cell by cell.
    let mut outgoing = Vec::with_capacity(cells.len() + 1);
    outgoing.push(0);
    outgoing.extend(cells.iter().scan(0, |sum: &mut u32, cell| {
        *sum += 1 - cell.direction() as u32;
        Some(*sum)
    }));
    let counts = |from: usize, to: usize| {
        let up = outgoing[to] - outgoing[from];
        [up, (to - from) as u32 - up]
    };
    let mut row = Vec::new();
    for width in WIDTHS {
        let (mut kinds, mut crowded) = ([[0_u32; 7]; 4], [[0_u32; 8]; 2]);
        let (mut gaps, mut clusters) = ([0_u32; 6], [0_u32; 4]);
        let (mut from, mut previous) = (0, 0);
        while let Some(first) = cells.get(from) {
            let index = first.time().0 / width.0;
            let (end, mut to, mut pauses) = (Micros(index * width.0) + width, from + 1, 0);
            while let Some(cell) = cells.get(to).filter(|cell| cell.time() < end) {
                pauses += u32::from(cell.time().since(cells[to - 1].time()).0 > width.0 / 10);
                to += 1;
            }
            let both = counts(from, to);
            *octave(octave(&mut kinds, both[0]), both[1]) += 1;
            crowded.iter_mut().zip(both).for_each(|(all, cells)| *octave(all, cells / 2) += cells);
            *octave(&mut gaps, index.saturating_sub(previous + 1) as u32) += 1;
            *octave(&mut clusters, pauses) += 1;
            (from, previous) = (to, index);
        }
        // Dummies are seldom as dense as a page, so the cells in all fuller windows tell its size.
        for all in &mut crowded {
            (1..all.len()).rev().for_each(|at| all[at - 1] += all[at]);
        }
        let tallies = [kinds.as_flattened(), crowded.as_flattened(), &gaps, &clusters];
        row.extend(tallies.into_iter().flatten().map(|&count| count as f32));
    }
    for (width, windows) in TIMELINES {
        let start = |index: u64| cells.partition_point(|cell| cell.time().0 < index * width.0);
        let each = (0..windows).flat_map(|index| counts(start(index), start(index + 1)));
        row.extend(each.map(|count| count as f32));
    }
    row.shrink_to_fit();
    row
}

/// The bin for 0, for 1, for 2 and 3, and so on. The last takes the rest.
fn octave<T, const N: usize>(bins: &mut [T; N], count: u32) -> &mut T {
    &mut bins[((u32::BITS - count.leading_zeros()) as usize).min(N - 1)]
}

#[cfg(test)]
mod tests {
    use mockingbird_schema::Direction::Incoming;

    use super::*;

    #[test]
    fn a_burst_shows_wherever_it_falls() {
        let wire = |start: u64, gap: u64| -> Vec<_> {
            let cell = |time| Cell::new(Micros(time), Incoming);
            [0].into_iter().chain((0..40).map(|at| start + at * gap)).map(cell).collect()
        };
        let tallies = |cells: &[Cell]| of(cells)[..3 * 54].to_vec();
        assert_eq!(tallies(&wire(35_200_000, 100)), tallies(&wire(70_400_000, 100)));
        assert_ne!(tallies(&wire(35_200_000, 100)), tallies(&wire(35_200_000, 5_000)));
        assert_eq!(of(&[]).len(), of(&wire(0, 1)).len());
    }
}
