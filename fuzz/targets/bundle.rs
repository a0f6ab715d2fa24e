//! Any bytes are refused or load. Whatever an authority can sign, a visit under it ends.

#![no_main]

use mockingbird_client::{Bundle, PlanOptions, Profile, Subject, Targets};
use mockingbird_fuzz::{TRUST, sign_again};
use mockingbird_replay::{Hints, Model, Page};
use mockingbird_schema::{Cell, Direction, History, Micros, Trace};
use rand::SeedableRng;
use rand::rngs::StdRng;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let load = |bytes: &[u8]| Bundle::reload(&History::default(), bytes, &TRUST).ok();
    load(bytes);
    let Some(bundle) = sign_again(bytes).as_deref().and_then(load) else { return };

    let (site, now) =
        (&bundle.references().listings[0].site, bundle.manifest().validity.valid_after);
    let plan = |profile, targets| {
        let options = PlanOptions::default().with_profile(profile).with_targets(targets);
        bundle.plan(Subject::Site(site), options, now, &mut StdRng::seed_from_u64(0))
    };
    let _ = plan(Profile::Paper, Targets::OpenWorld);
    let Ok(schedule) = plan(Profile::Flock, Targets::Listed) else { return };
    let cells = (0..20)
        .map(|at| Cell::new(Micros::from_millis(100 * at), Direction::of_burst(at as usize)));
    let mut delivered = 0;
    Page::new(&Trace::new(cells.collect()))
        .replay(schedule, Model::Causal, Hints::None, |_, real| {
            delivered += u32::from(real);
        })
        .unwrap();
    assert_eq!(delivered, 20);
});
