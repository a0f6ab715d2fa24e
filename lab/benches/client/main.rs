//! The client's speed, on one core: `cargo bench --bench client -- TRACES`.
//!
//! It publishes a bundle from each site's first 30 visits, and then times planning beside the
//! authors' loop, opening a cache, and molding.

#![expect(clippy::print_stdout, reason = "a benchmark reports")]

mod baseline;

use std::error::Error;
use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use mockingbird_client::{Bundle, Directory, PlanOptions, Profile, Subject, UnixTime};
use mockingbird_models::{
    Detector, Network, Precision, Training, detector_features, features, rank,
};
use mockingbird_replay::{Hints, Model, Page};
use mockingbird_server::Home;
use mockingbird_traces::Visit;
use rand::SeedableRng;
use rand::rngs::StdRng;

type Outcome = Result<(), Box<dyn Error>>;

/// No trace is newer, and the cache is opened by this clock.
const NOW: UnixTime = UnixTime(4_000_000_000);

fn main() -> Outcome {
    let Some(traces) = std::env::args().skip(1).find(|argument| !argument.starts_with('-')) else {
        println!("usage: cargo bench --bench client -- TRACES");
        return Ok(());
    };
    let visits = mockingbird_traces::read(Path::new(&traces))?;
    let by_site: Vec<_> = visits
        .chunk_by(|a, b| a.site == b.site)
        .filter(|visits| visits[0].site.is_some())
        .collect();
    let earliest: Vec<_> =
        by_site.iter().flat_map(|visits| visits.iter().take(30)).cloned().collect();

    let scratch = tempfile::tempdir()?;
    let home = Home::init(scratch.path().join("directory"), &[], NOW)?;
    let started = Instant::now();
    let mut config = home.config()?;
    config.force = true;
    let bundle = home.publish(&earliest, &config, NOW, &|_, _, _| {})?.bundle;
    let (sites, bytes) = (bundle.references().listings.len(), bundle.bytes().len());
    println!(
        "publishing {} visits, on all cores: {:.1?} ({sites} sites, {bytes} bytes)",
        earliest.len(),
        started.elapsed()
    );

    planning(&bundle)?;
    let open = || {
        Directory::open(home.trust()?, scratch.path().join("cache")).map_err(Box::<dyn Error>::from)
    };
    let open = || open().map(|directory| directory.with_clock(std::sync::Arc::new(|| NOW)));
    open()?.install(bundle.bytes())?;
    report(
        "from a cache to the first schedule",
        time(50, |_| discard(open()?.plan("example.org")))?,
    );
    molding(&bundle, &earliest)?;
    accuracy(&by_site)
}

/// Keeps the compiler from leaving out the work.
fn discard<T>(result: Result<T, impl Error + 'static>) -> Outcome {
    black_box(result?);
    Ok(())
}

fn planning(bundle: &Bundle) -> Outcome {
    let listings = &bundle.references().listings;
    let paper = PlanOptions::default().with_profile(Profile::Paper);
    let plan = |options| {
        move |run: usize| {
            let subject = Subject::Site(&listings[run % listings.len()].site);
            discard(bundle.plan(subject, options, NOW, &mut rand::rng()))
        }
    };
    report("a flock schedule", time(20_000, plan(PlanOptions::default()))?);
    let ours = report("a paper schedule", time(20_000, plan(paper))?);

    // The same walks, with a network called once for each of their steps.
    let (walker, detector) = (bundle.walker(paper)?, Detector::load(bundle.detector())?);
    let (authors, mut rng, mut steps) =
        (baseline::Network::new(listings.len())?, StdRng::seed_from_u64(0), Vec::new());
    let mut at_every_step = |call: &dyn Fn(&[f32]) -> Outcome| {
        time(3 * listings.len().min(100), |run| {
            let (class, references) =
                (run % listings.len(), &listings[run % listings.len()].references);
            let source = &references[run % references.len()];
            let confidence = |sizes: &[f32]| {
                detector.probabilities(&features(sizes)).map_or(1.0, |all| all[class])
            };
            let walk = walker.walk(source, class, &mut rng, confidence);
            steps.push((walk.steps, walk.stalls));
            let sizes: Vec<_> = walk.bursts.iter().map(|&size| size as f32).collect();
            (walk.stalls..walk.steps).try_for_each(|_| call(&sizes))
        })
    };
    let own = at_every_step(&|sizes| discard(detector.probabilities(&features(sizes))))?;
    let theirs = at_every_step(&|sizes| Ok(authors.run(sizes)?))?;
    for (name, times) in
        [("our detector at every step", own), ("the authors' network at every step", theirs)]
    {
        println!("  {:.0} times a paper schedule", report(name, times).div_duration_f64(ours));
    }
    report("one call of the authors' network", time(200, |_| Ok(authors.run(&[1.0; 100])?))?);
    steps.sort_unstable();
    println!("the median walk: {:?} steps and detector calls", steps[steps.len() / 2]);
    Ok(())
}

/// Both molders, the walks and the replay that drives them are all counted.
fn molding(bundle: &Bundle, visits: &[Visit]) -> Outcome {
    let (mut frames, mut real_cells, mut spent) = (0, 0, Duration::ZERO);
    for visit in visits {
        let (page, schedule) = (
            Page::new(&visit.trace),
            bundle.plan(Subject::Unnamed, PlanOptions::default(), NOW, &mut rand::rng())?,
        );
        let started = Instant::now();
        let tally = page.replay(schedule, Model::Causal, Hints::None, |_, _| {})?.tally;
        (frames, real_cells, spent) =
            (frames + tally.frames, real_cells + tally.real_cells, spent + started.elapsed());
    }
    let [frames, real_cells] =
        [frames, real_cells].map(|count| count as f64 / spent.as_secs_f64() / 1e6);
    println!("molding: {frames:.1} million cells a second, {real_cells:.1} million of them real");
    Ok(())
}

/// A detector trained on the first six sevenths of each site's visits, scored on the rest.
fn accuracy(by_site: &[&[Visit]]) -> Outcome {
    let mut parts = [Vec::new(), Vec::new()];
    for (class, visits) in by_site.iter().enumerate() {
        for (at, visit) in visits.iter().enumerate().filter(|(_, visit)| !visit.failed()) {
            parts[usize::from(at >= visits.len() * 6 / 7)]
                .push((detector_features(&visit.trace.bursts()), class));
        }
    }
    let [training, unseen] = parts;
    let network =
        Network::train(&training, Training::of_detector(by_site.len(), training.len()), |_| {});
    for precision in [Precision::Float, Precision::Int8] {
        let (detector, mut named) = (Detector::load(&network.to_onnx(precision))?, 0);
        for (features, class) in &unseen {
            named += usize::from(rank(&detector.probabilities(features)?, *class) == 0);
        }
        println!(
            "{precision:?} detector: names {:.1}% of {} unseen visits",
            100.0 * named as f64 / unseen.len() as f64,
            unseen.len()
        );
    }
    Ok(())
}

fn time(
    runs: usize,
    mut run: impl FnMut(usize) -> Outcome,
) -> Result<Vec<Duration>, Box<dyn Error>> {
    let timed = |index| {
        let started = Instant::now();
        run(index).map(|()| started.elapsed())
    };
    (0..runs).map(timed).collect()
}

/// Prints the spread, and gives the median.
fn report(name: &str, mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    let (median, high) = (times[times.len() / 2], times[times.len() * 99 / 100]);
    println!("{name}: median {median:.1?}, 99th percentile {high:.1?}");
    median
}
