//! The forest's view of a wire: k-FP's families of features, and cumulative curves.

use mockingbird_schema::{Cell, Direction};

const PARTS: usize = 16;
/// Cells are also counted up to each of this many times, which grow from a quarter of a second.
const MOMENTS: i32 = 20;

/// A row of the same length for any wire.
pub(super) fn of(cells: &[Cell]) -> Vec<f32> {
    let is_outgoing = |cell: &&Cell| cell.direction() == Direction::Outgoing;
    let seconds = |cell: &Cell| cell.time().as_secs_f64() as f32;
    let outgoing_in = |cells: &[Cell]| cells.iter().filter(is_outgoing).count() as f32;
    let all: Vec<_> = cells.iter().map(seconds).collect();
    let outgoing: Vec<_> = cells.iter().filter(is_outgoing).map(seconds).collect();
    let incoming: Vec<_> = cells.iter().filter(|cell| !is_outgoing(cell)).map(seconds).collect();
    let duration = all.last().copied().unwrap_or(0.0).max(1e-6);
    let mut row = vec![outgoing.len() as f32 / all.len().max(1) as f32];

    for times in [&all, &outgoing, &incoming] {
        row.extend([times.len() as f32, times.len() as f32 / duration]);
        row.extend(summary(times.windows(2).map(|pair| pair[1] - pair[0]).collect()));
        row.extend((1..=4).map(|quarter| nth_share(times, quarter, 4)));
    }
    for times in [&outgoing, &incoming] {
        let until =
            |moment: i32| times.partition_point(|&time| time < 0.25 * 1.35_f32.powi(moment)) as f32;
        row.extend((0..MOMENTS).map(until));
    }

    let ends = [&cells[..cells.len().min(30)], &cells[cells.len().saturating_sub(30)..]];
    row.extend(ends.map(outgoing_in));
    row.extend(summary(cells.chunks(20).map(outgoing_in).collect()));
    let places = cells.iter().enumerate().filter(|(_, cell)| is_outgoing(cell));
    row.extend(summary(places.map(|(place, _)| place as f32).collect()));
    let seconds = all.chunk_by(|a, b| a.floor() == b.floor());
    row.extend(summary(seconds.map(|second| second.len() as f32).collect()));

    let part =
        |index: usize| &cells[cells.len() * index / PARTS..cells.len() * (index + 1) / PARTS];
    row.extend((0..PARTS).map(|index| outgoing_in(part(index))));
    let until_part =
        |index: usize| all.partition_point(|&time| time <= duration * index as f32 / PARTS as f32);
    row.extend((0..PARTS).map(|index| (until_part(index + 1) - until_part(index)) as f32));
    for count in [10, 20, 40, 80, 160, 320, 640] {
        row.push(outgoing_in(&cells[..cells.len().min(count)]));
    }
    row
}

/// Mean, standard deviation, median, upper quartile and maximum.
fn summary(mut values: Vec<f32>) -> [f32; 5] {
    values.sort_unstable_by(f32::total_cmp);
    let count = values.len().max(1) as f32;
    let mean = values.iter().sum::<f32>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / count;
    [
        mean,
        variance.sqrt(),
        nth_share(&values, 1, 2),
        nth_share(&values, 3, 4),
        nth_share(&values, 1, 1),
    ]
}

fn nth_share(sorted: &[f32], share: usize, of: usize) -> f32 {
    sorted.get(sorted.len().saturating_sub(1) * share / of).copied().unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use mockingbird_schema::Micros;

    use super::*;

    #[test]
    fn any_wire_gives_a_finite_row_of_one_length() {
        let long = mockingbird_traces::synthetic::load(1, 1);
        for cells in [&[][..], &[Cell::new(Micros::ZERO, Direction::Incoming)], &long] {
            let row = of(cells);
            assert_eq!(row.len(), of(&long).len());
            assert!(row.iter().all(|value| value.is_finite()));
        }
    }
}
