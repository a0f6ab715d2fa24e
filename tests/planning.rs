//! Planning through the library.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use mockingbird_client::{
    Bundle, BundleError, Duplex, Level, Pace, PlanError, PlanOptions, Profile, Site, Subject,
    Targets, UnixTime,
};
use mockingbird_schema::{Bursts, Cell, Micros, Trace};
use mockingbird_traces::synthetic;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::support::authority::{ALICE, Client, LARGE, SMALL, START, draft, loaded};
use crate::support::{DAY, assert_says};

fn paper() -> PlanOptions {
    PlanOptions::default().with_profile(Profile::Paper)
}

fn plan(
    bundle: &Bundle,
    site: &Site,
    options: PlanOptions,
) -> Result<(Option<Pace>, Bursts), PlanError> {
    let schedule =
        bundle.plan(Subject::Site(site), options, *START, &mut StdRng::seed_from_u64(1))?;
    Ok((schedule.pace().cloned(), schedule.bursts().clone()))
}

#[test]
fn with_one_seed_every_site_listed_or_not_gets_one_schedule() {
    let bundle = loaded(&LARGE);
    let listed = || bundle.references().listings.iter().map(|listing| listing.site.clone());
    for offer in &bundle.manifest().paces {
        let options = PlanOptions::default().with_level(Some(offer.level));
        let unlisted = plan(&bundle, &"unlisted.invalid".parse().unwrap(), options).unwrap();
        assert_eq!(unlisted.0.as_ref(), Some(&offer.pace));
        assert!(listed().all(|site| plan(&bundle, &site, options).unwrap() == unlisted));
    }
    assert!(bundle.manifest().paces.iter().map(|offer| offer.level).eq(Level::ALL));
    let walks: HashSet<_> = listed().map(|site| plan(&bundle, &site, paper()).unwrap().1).collect();
    assert_eq!(walks.len(), 50);
}

#[test]
fn without_a_seed_no_two_schedules_are_alike_across_threads() {
    let directory = Client::holding(&LARGE).directory;
    let plan_many = || {
        (0..1_000)
            .map(|_| directory.plan("site1.example").unwrap().bursts().clone())
            .collect::<Vec<_>>()
    };
    let all = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(plan_many)).map(|thread| thread.join().unwrap())
    });
    assert_eq!(all.iter().flatten().collect::<HashSet<_>>().len(), 4_000);
}

#[test]
fn planning_writes_nothing() {
    let client = Client::holding(&LARGE);
    let files = client.sandbox.files("cache");
    for site in ["site1.example", "unlisted.invalid"] {
        client.directory.plan(site).unwrap();
    }
    assert!(files == client.sandbox.files("cache"));
}

#[test]
fn the_paper_profile_pads_a_reference_in_each_case_and_mode() {
    let bundle = loaded(&LARGE);
    let listing = &bundle.references().listings[3];
    let mut walks = HashSet::new();
    for (targets, duplex) in [
        (Targets::Listed, Duplex::Full),
        (Targets::Listed, Duplex::Half),
        (Targets::OpenWorld, Duplex::Full),
    ] {
        let (_, walk) =
            plan(&bundle, &listing.site, paper().with_targets(targets).with_duplex(duplex))
                .unwrap();
        let beneath = |reference: &Bursts| {
            reference.len() == walk.len() && reference.iter().zip(&*walk).all(|(a, b)| a <= b)
        };
        assert!(listing.references.iter().any(beneath));
        assert!(!listing.references.contains(&walk));
        walks.insert(walk);
    }
    assert_eq!(walks.len(), 3);
}

#[test]
fn what_cannot_be_planned_is_a_typed_error() {
    let (site, small) = ("site1.example".parse().unwrap(), loaded(&SMALL));
    assert_eq!(plan(&small, &"other.example".parse().unwrap(), paper()), Err(PlanError::NotListed));
    assert_eq!(
        plan(&small, &site, paper().with_targets(Targets::OpenWorld)),
        Err(PlanError::NoOpenWorld)
    );
    assert_eq!(
        Client::trusting(ALICE.trust()).directory.plan("site1.example").err(),
        Some(PlanError::NoBundle)
    );

    let mut one_level = SMALL.clone();
    one_level.manifest.paces.retain(|offer| offer.level == Level::Balanced);
    let fast = PlanOptions::default().with_level(Some(Level::Fast));
    assert_eq!(
        plan(&loaded(&one_level), &site, fast),
        Err(PlanError::NoLevel(Level::Fast, Level::Balanced))
    );

    let mut untimed = synthetic::visits(3, 5, *START);
    for visit in &mut untimed {
        visit.trace = Trace::new(
            visit.trace.iter().map(|cell| Cell::new(Micros::ZERO, cell.direction())).collect(),
        );
    }
    let untimed = loaded(&draft(&untimed));
    assert_eq!(plan(&untimed, &site, PlanOptions::default()), Err(PlanError::NoPace));
    assert!(plan(&untimed, &site, paper()).is_ok());
}

#[test]
fn validity_is_checked_at_use_and_a_clock_error_clears() {
    let clock = Arc::new(AtomicU64::new(0));
    let reading = clock.clone();
    let directory = Client::holding(&SMALL)
        .directory
        .with_clock(Arc::new(move || UnixTime(reading.load(Ordering::Relaxed))));
    let plan_at = |time: UnixTime| {
        clock.store(time.0, Ordering::Relaxed);
        directory.plan("site1.example")
    };
    let validity = SMALL.manifest.validity;
    let early = plan_at(UnixTime(86_400)).unwrap_err();
    assert_says(&early, "the local time is 1970-01-02T00:00:00Z");
    assert_says(&early, &validity.to_string());
    assert!(plan_at(validity.valid_until + 3 * DAY).is_ok());
    std::assert_matches!(
        plan_at(validity.valid_until + 4 * DAY),
        Err(PlanError::Untimely(BundleError::Expired { .. }))
    );
    assert!(plan_at(*START).is_ok());
}
