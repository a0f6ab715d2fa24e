use mockingbird_schema::Listing;
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::*;

fn random_bursts(rng: &mut StdRng, most: usize) -> Bursts {
    let length = rng.random_range(2..=most);
    Bursts((0..length).map(|at| rng.random_range(1..if at % 2 == 0 { 8 } else { 120 })).collect())
}

fn references(traces: Vec<Bursts>, open_world: Vec<Bursts>) -> References {
    let maximum = |at| traces.iter().filter_map(|t| t.get(at)).max().map_or(0, |&size| size);
    let maxima = (0..DETECTOR_BURSTS).map(maximum).collect();
    let listing = |(site, trace): (usize, Bursts)| Listing {
        site: site.to_string().parse().unwrap(),
        references: vec![trace],
        fingerprints: Vec::new(),
    };
    References {
        listings: traces.into_iter().enumerate().map(listing).collect(),
        open_world,
        maxima,
    }
}

fn walker<'a>(references: &'a References, space: &'a Space) -> Walker<'a> {
    Walker { references, space, rules: WalkRules::default(), options: PlanOptions::default() }
}

/// The rule as the design states it: all 750 positions, one at a time, in double precision.
fn plain_walk(
    walker: &Walker<'_>,
    source: &[u32],
    rng: &mut StdRng,
    confidence: impl Fn(f64) -> f32,
) -> (Vec<f64>, u32) {
    let alpha = if walker.options.duplex == Duplex::Full { 5.0 } else { 7.0 };
    let max = |at: usize| f64::from(walker.references.maxima[at].max(1));
    let scaled = |bursts: &[u32]| -> Vec<f64> {
        (0..750).map(|at| f64::from(bursts.get(at).copied().unwrap_or(0)) / max(at)).collect()
    };
    let distance =
        |a: &[f64], b: &[f64]| (0..750).map(|at| (a[at] - b[at]).powi(2)).sum::<f64>().sqrt();
    let mut draw = |x: &[f64]| {
        let pool = (0..walker.rules.pool).map(|_| scaled(walker.draw_reference(0, rng)));
        pool.min_by(|a, b| distance(a, x).total_cmp(&distance(b, x))).unwrap()
    };
    let cells = |x: &[f64]| (0..750).map(|at| x[at] * max(at)).collect::<Vec<_>>();
    let mut x = scaled(source);
    let mut target = draw(&x);
    for step in 1..=350 {
        let (norm, before) = (distance(&target, &x), x.iter().sum::<f64>());
        for at in 0..750 {
            if target[at] > x[at] {
                x[at] *= 1.0 + alpha * (target[at] - x[at]) / norm;
            }
        }
        if step % 10 == 0 && x.iter().sum::<f64>() - before < 2e-4 {
            if confidence(cells(&x).iter().sum()) < 0.01 {
                return (cells(&x), step);
            }
            target = draw(&x);
        }
    }
    (cells(&x), 350)
}

#[test]
fn it_agrees_with_the_plain_rule() {
    let mut lengths = std::collections::BTreeSet::new();
    for seed in 0..120 {
        let mut rng = StdRng::seed_from_u64(seed);
        let most = [30, 200, 900][seed as usize % 3];
        let mut draw = |count| (0..count).map(|_| random_bursts(&mut rng, most)).collect();
        let references = references(draw(12), draw(5));
        let space = Space::new(&references);
        let mut walker = walker(&references, &space);
        walker.rules.pool = 1 + seed as u32 % 4;
        walker.options.duplex = if seed % 5 == 0 { Duplex::Half } else { Duplex::Full };
        walker.options.targets = if seed % 7 == 0 { Targets::OpenWorld } else { Targets::Listed };
        let source = &references.listings[0].references[0];
        let fooled_at = 1.7 * source.iter().take(750).sum::<u32>() as f64;
        let confidence = |cells: f64| if cells > fooled_at { 0.0 } else { 1.0 };

        let (expected, steps) =
            plain_walk(&walker, source, &mut StdRng::seed_from_u64(seed), confidence);
        let walk = walker.walk(source, 0, &mut StdRng::seed_from_u64(seed), |sizes| {
            confidence(sizes.iter().map(|&size| f64::from(size)).sum())
        });
        assert_eq!(walk.steps, steps, "seed {seed}");
        for (&size, expected) in walk.bursts.iter().zip(expected) {
            assert!(
                (f64::from(size) - expected).abs() < 1.55,
                "seed {seed}: {size} for {expected}"
            );
        }
        lengths.insert(steps);
    }
    assert!(lengths.len() > 10 && lengths.contains(&350), "{lengths:?}");
}

#[test]
fn no_burst_shrinks_and_it_always_ends() {
    let mut grown = 0;
    for seed in 0..200 {
        let mut rng = StdRng::seed_from_u64(seed);
        let references = references((0..5).map(|_| random_bursts(&mut rng, 300)).collect(), vec![]);
        // Longer than any reference, so that it meets maxima of zero and passes the 750th burst.
        let mut source = random_bursts(&mut rng, 1_500);
        source.0[0] *= seed as u32 % 2;
        let space = Space::new(&references);
        let never_fooled = [1.0, f32::NAN][seed as usize % 2];
        let walk = walker(&references, &space).walk(&source, 2, &mut rng, |_| never_fooled);

        assert_eq!((walk.steps, walk.bursts.len()), (350, source.len()));
        assert!(
            walk.bursts
                .iter()
                .zip(&*source)
                .all(|(after, before)| (*before..1_000).contains(after))
        );
        assert_eq!(walk.bursts.get(750..), source.get(750..));
        assert_eq!(walk.bursts[0] == 0, source[0] == 0, "a visit that starts incoming still does");
        grown += u32::from(walk.bursts.cells() > source.cells());
    }
    assert!(grown > 150, "only {grown} walks added a cell");
}

#[test]
fn a_target_equal_to_the_source_and_an_empty_source_change_nothing() {
    let source = Bursts(vec![3, 40, 2, 25]);
    let references = references(vec![source.clone(), source.clone()], vec![]);
    let space = Space::new(&references);
    for source in [source, Bursts::default()] {
        let walk =
            walker(&references, &space).walk(&source, 0, &mut StdRng::seed_from_u64(1), |_| 0.0);
        assert_eq!(walk, Walk { bursts: source, steps: 10, stalls: 1 });
    }
}

#[test]
fn a_target_is_never_of_the_source_site() {
    let references = references((1..=3).map(|site| Bursts(vec![site, 60])).collect(), vec![]);
    let space = Space::new(&references);
    let mut rng = StdRng::seed_from_u64(1);
    let drawn: std::collections::BTreeSet<_> =
        (0..100).map(|_| walker(&references, &space).draw_reference(1, &mut rng)[0]).collect();
    assert_eq!(drawn, [1, 3].into());
}
