//! Made-up page loads, for tests. They say nothing of real protection.

use mockingbird_schema::{Cell, Direction, Micros, Site, Trace, UnixTime};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::Visit;

/// Tor acknowledges every this many incoming cells of a stream with an outgoing one.
const CELLS_A_SENDME: u32 = 50;

/// `count` visits to each of `site0.example`, `site1.example` and so on, up to `sites`.
pub fn visits(sites: u64, count: u64, recorded: UnixTime) -> Vec<Visit> {
    let recorded = Some(recorded);
    let numbers = (0..sites).flat_map(|site| (0..count).map(move |number| (site, number)));
    let mut visits: Vec<_> = numbers
        .map(|(index, number)| {
            let host = format!("site{index}.example");
            let (name, site) = (format!("{host}-{number}"), host.parse::<Site>().ok());
            Visit { name, site, number, recorded, defended: false, trace: load(index, number) }
        })
        .collect();
    visits.sort_by(|a, b| (&a.site, a.number).cmp(&(&b.site, b.number)));
    visits
}

/// One visit to each of `count` sites that [`visits`] never makes.
pub fn open_world(count: u64, recorded: UnixTime) -> Vec<Visit> {
    let recorded = Some(recorded);
    let visit = |number: u64| {
        let trace = load(u64::MAX - number, 0);
        Visit { name: number.to_string(), site: None, number, recorded, defended: false, trace }
    };
    (0..count).map(visit).collect()
}

/// The page fixes the rounds of requests and their sizes; the visit adds noise and a network.
pub fn load(page: u64, visit: u64) -> Trace {
    let mut layout = StdRng::seed_from_u64(page);
    let mut noise = StdRng::seed_from_u64(layout.random::<u64>() ^ visit);
    let round_trip = noise.random_range(0.25..0.5);
    let cell_gap = noise.random_range(0.001..0.004);
    let weight = layout.random_range(1.7..4.9_f64).exp();
    let mut cells = Vec::new();
    let mut now = 0.0;
    let mut send = |now, direction| cells.push(Cell::new(Micros::from_secs_f64(now), direction));
    for _ in 0..layout.random_range(6..16) {
        for _ in 0..layout.random_range(1..6) + u32::from(noise.random_bool(0.2)) {
            send(now, Direction::Outgoing);
            now += cell_gap;
        }
        now += round_trip * noise.random_range(0.9..1.4);
        let size = 5.0 + weight * layout.random_range(0.1..2.0) * noise.random_range(0.9..1.1);
        for received in 1..=size as u32 {
            send(now, Direction::Incoming);
            if received % CELLS_A_SENDME == 0 {
                send(now, Direction::Outgoing);
            }
            now += cell_gap;
        }
    }
    Trace::new(cells)
}
