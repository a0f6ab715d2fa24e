use mockingbird_replay::Model;
use mockingbird_schema::{Bursts, Micros, UnixTime};
use mockingbird_traces::{Visit, synthetic};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::*;

const TAMARAW: Tamaraw = Tamaraw { gaps: [Micros(40_000), Micros(12_000)], multiple: 100 };
const FRONT: Front = Front { most_dummies: 300, windows: [0.5, 2.0] };
const REGULATOR: Regulator = Regulator {
    rate: 200.0,
    decay: 0.5,
    threshold: 3.0,
    budget: 500,
    ratio: 4.0,
    cap: Micros(700_000),
};
const PALETTE: Palette = Palette {
    set_size: 2,
    slot: Micros(80_000),
    sampling: 0.3,
    patience: 20,
    tail: 20,
    scale: 1.0,
};
const ADAPTIVE: AdaptiveTamaraw =
    AdaptiveTamaraw { global: TAMARAW, set_size: 2, confidence: 0.9, price: 1.0 };
const TOLD: Rules = Rules { model: Model::Recorded, quiet: None };
const UNTOLD: Rules = Rules { model: Model::Causal, quiet: Some(Micros(2_000_000)) };

fn rng(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

/// Runs of cells: the millisecond, and the number, which is negative for incoming ones.
fn trace(runs: &[(u64, i32)]) -> Trace {
    let run = |&(millis, cells): &(u64, i32)| {
        let cell = Cell::new(Micros::from_millis(millis), BOTH_WAYS[usize::from(cells < 0)]);
        std::iter::repeat_n(cell, cells.unsigned_abs() as usize)
    };
    Trace::new(runs.iter().flat_map(run).collect())
}

fn pages() -> Vec<Trace> {
    (0..12).map(|page| synthetic::load(page, 0)).collect()
}

fn by_site(visits: &[Visit]) -> Vec<Vec<&Visit>> {
    visits.chunk_by(|a, b| a.site == b.site).map(Vec::from_iter).collect()
}

fn times(defended: &Defended, direction: Direction, real: Option<bool>) -> Vec<Micros> {
    let wanted = |&&(cell, is_real): &&(Cell, bool)| {
        cell.direction() == direction && real.is_none_or(|real| real == is_real)
    };
    defended.wire.iter().filter(wanted).map(|(cell, _)| cell.time()).collect()
}

fn bursts(defended: &Defended) -> Bursts {
    defended.wire.iter().map(|(cell, _)| cell.direction()).collect()
}

/// Checks that every real cell comes out and none early, and gives each direction's longest wait.
#[track_caller]
fn longest_waits(trace: &Trace, defended: &Defended) -> [Micros; 2] {
    assert!(defended.wire.is_sorted_by_key(|(cell, _)| cell.time()));
    BOTH_WAYS.map(|direction| {
        let recorded = times(&with_dummies(trace, []), direction, None);
        let sent = times(defended, direction, Some(true));
        assert_eq!(sent.len(), recorded.len());
        assert!(sent.iter().zip(&recorded).all(|(sent, recorded)| sent >= recorded));
        sent.iter()
            .zip(recorded)
            .map(|(sent, recorded)| sent.since(recorded))
            .max()
            .unwrap_or_default()
    })
}

#[test]
fn every_real_cell_comes_out_and_none_early() {
    let odd = [&[][..], &[(0, 60)], &[(0, -60)], &[(0, -3), (0, 2), (9_000, -400), (30_000, 1)]];
    let visits = synthetic::visits(4, 2, UnixTime(0));
    let groups =
        WalkieTalkie { decoys: 1, pairing: Pairing::Similar, recording: Recording::Earlier }
            .group(&Vec::from_iter(&visits), &mut rng(0));
    let wtf_pads = [WtfPad::fit(&pages(), 20.0), WtfPad::fit(&[], 1.0)];
    for (seed, trace) in (0..).zip(pages().into_iter().chain(odd.map(trace))) {
        let rng = &mut rng(seed);
        let at_once = [Micros::ZERO; 2];
        for rules in [TOLD, Rules { quiet: None, ..UNTOLD }, UNTOLD] {
            longest_waits(&trace, &TAMARAW.defend(&trace, rules));
            for cap in [Micros::ZERO, REGULATOR.cap] {
                longest_waits(&trace, &Regulator { cap, ..REGULATOR }.defend(&trace, rules, rng));
            }
            for sites in [&by_site(&visits)[..], &[]] {
                let starts = [(0, None), (trace.len() / 2, visits[0].site.as_ref())];
                longest_waits(&trace, &PALETTE.fit(sites).defend(&trace, &starts, rules, rng));
                longest_waits(&trace, &ADAPTIVE.fit(sites, rules).defend(&trace));
            }
            assert_eq!(longest_waits(&trace, &FRONT.defend(&trace, rules, rng)), at_once);
            for wtf_pad in &wtf_pads {
                assert_eq!(longest_waits(&trace, &wtf_pad.defend(&trace, rules, rng)), at_once);
            }
        }
        let half = half_duplex(&trace);
        longest_waits(&trace, &with_dummies(&half, []));
        let visit = Visit { trace: half, ..visits[0].clone() };
        assert_eq!(longest_waits(&visit.trace, &groups.defend(&visit, rng)), at_once);
    }
}

#[test]
fn a_rival_that_is_not_told_the_end_cannot_see_the_future() {
    let page = trace(&[(0, 3), (400, -40), (900, 2), (1_300, -60)]);
    let with_late_cell =
        Trace::new([&page[..], &[Cell::new(Micros::from_secs(90), Outgoing)]].concat());
    let (visits, wtf_pad) = (synthetic::visits(4, 3, UnixTime(0)), WtfPad::fit(&pages(), 4.0));
    let (matrices, switcher) =
        (PALETTE.fit(&by_site(&visits)), ADAPTIVE.fit(&by_site(&visits), UNTOLD));
    let wires = |trace: &Trace| {
        let all = [
            TAMARAW.defend(trace, UNTOLD),
            switcher.defend(trace),
            matrices.defend(trace, &[], UNTOLD, &mut rng(0)),
            REGULATOR.defend(trace, UNTOLD, &mut rng(0)),
            FRONT.defend(trace, UNTOLD, &mut rng(0)),
            wtf_pad.defend(trace, UNTOLD, &mut rng(0)),
        ];
        all.map(|one| Vec::from_iter(one.wire.into_iter().filter(|(c, _)| c.time().0 < 80_000_000)))
    };
    assert_eq!(wires(&page), wires(&with_late_cell));
    let tamaraw = TAMARAW.defend(&page, UNTOLD);
    let lingered = tamaraw.wire.last().unwrap().0.time().since(tamaraw.tally.defended_time);
    assert!((2_000_000..3_200_000).contains(&lingered.0));
}

/// Four sites, of which two have light pages and two heavy ones.
fn light_and_heavy() -> Vec<Visit> {
    let mut visits = synthetic::visits(4, 6, UnixTime(0));
    for (at, visit) in visits.iter_mut().enumerate() {
        let cells = [2, 100, 3, 110][at / 6];
        let rounds = (0..10).flat_map(|round| [(800 * round, 1), (800 * round + 400, -cells)]);
        visit.trace = trace(&Vec::from_iter(rounds));
    }
    visits
}

#[test]
fn adaptive_tamaraw_slows_down_for_the_light_set_and_speeds_up_for_the_heavy_one() {
    let visits = light_and_heavy();
    let switcher = AdaptiveTamaraw { price: 3.0, ..ADAPTIVE }.fit(&by_site(&visits), TOLD);
    let first_and_last_gap = |visit: &Visit| {
        let slots = times(&switcher.defend(&visit.trace), Incoming, None);
        [1, slots.len() - 1].map(|at| slots[at].since(slots[at - 1]).0)
    };
    std::assert_matches!(first_and_last_gap(&visits[0]), [12_000, 16_971..=48_000]);
    std::assert_matches!(first_and_last_gap(&visits[6]), [12_000, 3_000..=8_485]);
}

#[test]
fn palette_sends_the_matrix_of_the_set_of_like_sites() {
    let visits = light_and_heavy();
    let matrices = Palette { sampling: 1.0, patience: 1_000, ..PALETTE }.fit(&by_site(&visits));
    let fourth_response = |visit: &Visit| {
        let defended =
            matrices.defend(&visit.trace, &[(0, visit.site.as_ref())], TOLD, &mut rng(0));
        times(&defended, Incoming, None).iter().filter(|time| time.0 == 2_880_000).count()
    };
    assert_eq!([0, 12, 6, 18].map(|at| fourth_response(&visits[at])), [3, 3, 110, 110]);
}

#[test]
fn tamaraw_keeps_its_rates_and_stops_at_the_first_multiple_after_the_page() {
    for trace in pages() {
        let defended = TAMARAW.defend(&trace, TOLD);
        let done = defended.tally.defended_time;
        for (direction, gap) in BOTH_WAYS.into_iter().zip(TAMARAW.gaps) {
            let slots = times(&defended, direction, None);
            assert!((0..).zip(&slots).all(|(slot, time)| time.0 == slot * gap.0));
            let needed = slots.partition_point(|&slot| slot <= done);
            assert!(slots.len() <= needed + 100);
            assert!(direction == Outgoing || slots.len().is_multiple_of(100));
            assert!(slots.len() as u64 * gap.0 >= done.0, "it stopped before the page did");
        }
    }
}

#[test]
fn under_causal_replay_an_answer_inherits_the_delay_of_its_request() {
    // The fifth request leaves 160 ms late, and the next slot after 1,160 ms is at 1,164.
    let trace = trace(&[(0, 5), (1_000, -1)]);
    let done = |model| TAMARAW.defend(&trace, Rules { model, ..TOLD }).tally.defended_time;
    assert_eq!(
        [done(Model::Recorded), done(Model::Causal)],
        [1_008, 1_164].map(Micros::from_millis)
    );
}

#[test]
fn front_draws_within_its_budget_from_a_rayleigh_distribution() {
    let (long, front) =
        (trace(&[(0, 1), (0, -1), (60_000, -1)]), Front { windows: [2.0; 2], ..FRONT });
    let (mut counts, mut all) = (Vec::new(), Vec::new());
    for seed in 0..100 {
        let defended = front.defend(&long, TOLD, &mut rng(seed));
        for dummies in BOTH_WAYS.map(|direction| times(&defended, direction, Some(false))) {
            counts.push(dummies.len());
            all.extend(dummies);
        }
    }
    counts.sort_unstable();
    assert!((1..20).contains(&counts[0]) && (280..=300).contains(&counts[199]));
    let before_peak = all.iter().filter(|&&time| time < Micros::from_secs(2)).count();
    assert!((before_peak as f64 / all.len() as f64 - (1.0 - (-0.5_f64).exp())).abs() < 0.01);

    let short = trace(&[(0, 1), (1_000, -1)]);
    assert_eq!(front.defend(&short, TOLD, &mut rng(0)).wire.last(), Some(&(short[1], true)));
}

#[test]
fn regulator_decays_and_surges_again_for_a_long_queue() {
    let trace = trace(&[(0, -300), (10_000, -150)]);
    let incoming = times(
        &Regulator { budget: 0, ..REGULATOR }.defend(&trace, TOLD, &mut rng(0)),
        Incoming,
        None,
    );
    let within = |from: u64| {
        let second = Micros::from_secs(from)..Micros::from_secs(from + 1);
        incoming.iter().filter(|time| second.contains(time)).count()
    };
    // A rate of 200 that halves each second sends 200 ÷ (2 ln 2) cells in its first.
    assert!(within(0).abs_diff(144) <= 1 && within(1).abs_diff(72) <= 1);
    // The first surge alone would die out at 289 cells. Each queue starts another.
    assert_eq!([(0..6).map(within).sum::<usize>(), (10..12).map(within).sum()], [300, 150]);
}

#[test]
fn regulator_keeps_its_budget_its_ratio_and_its_cap() {
    for (seed, trace) in (0..).zip(pages()) {
        let defended = REGULATOR.defend(&trace, TOLD, &mut rng(seed));
        assert!(longest_waits(&trace, &defended)[0] <= REGULATOR.cap);
    }
    let (quiet, steady) = (trace(&[(0, -10), (60_000, -1)]), Regulator { decay: 1.0, ..REGULATOR });
    let dummies = |seed| {
        let defended = steady.defend(&quiet, TOLD, &mut rng(seed));
        let [outgoing, incoming] = BOTH_WAYS.map(|way| times(&defended, way, None).len());
        assert_eq!(outgoing, incoming / 4);
        incoming - 11
    };
    let drawn: Vec<_> = (0..50).map(dummies).collect();
    assert!(drawn.iter().all(|&count| count <= 500));
    assert!(drawn.iter().any(|&count| count < 100) && drawn.iter().any(|&count| count > 400));
}

#[test]
fn half_duplex_holds_a_request_until_the_response_is_over() {
    let full = trace(&[(0, 1), (400, -2), (450, 1), (700, -3), (900, -4)]);
    assert_eq!(half_duplex(&full), trace(&[(0, 1), (400, -2), (700, -3), (700, 1), (1_150, -4)]));
}

#[test]
fn walkie_talkie_gives_the_twins_of_a_group_the_same_bursts() {
    let visits = synthetic::visits(7, 2, UnixTime(0));
    for (decoys, pairing, sizes) in [
        (1, Pairing::Similar, &[2, 2, 2, 2, 3, 3][..]),
        (2, Pairing::Random, &[3, 3, 4, 4]),
        (9, Pairing::Similar, &[7, 7]),
    ] {
        let walkie_talkie = WalkieTalkie { decoys, pairing, recording: Recording::Twin };
        let groups = walkie_talkie.group(&Vec::from_iter(&visits), &mut rng(0));
        let wire = |visit: &Visit| {
            let half = Visit { trace: half_duplex(&visit.trace), ..visit.clone() };
            bursts(&groups.defend(&half, &mut rng(1))).0
        };
        let mut wires: Vec<_> = visits.iter().map(wire).collect();
        wires.sort();
        let mut alike: Vec<_> = wires.chunk_by(|a, b| a == b).map(<[_]>::len).collect();
        alike.sort_unstable();
        assert_eq!(alike, sizes);
    }
}

#[test]
fn wtf_pad_fills_long_silences_and_more_so_at_a_higher_intensity() {
    let dummies = |intensity: f64, trace: &Trace| -> usize {
        let wtf_pad = WtfPad::fit(&pages(), intensity);
        (0..20)
            .map(|seed| wtf_pad.defend(trace, TOLD, &mut rng(seed)).wire.len() - trace.len())
            .sum()
    };
    let spaced = |millis: u64| trace(&Vec::from_iter((0..100).map(|cell| (cell * millis, -1))));
    assert!(dummies(1.0, &spaced(1_000)) > 100 * dummies(1.0, &spaced(1)).max(1));
    let page = synthetic::load(20, 0);
    assert!([1.0, 4.0, 16.0].map(|intensity| dummies(intensity, &page)).is_sorted_by(|a, b| a < b));
}
