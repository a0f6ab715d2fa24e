//! Each check of a bundle, at its edge.

#![cfg(test)]

use std::time::Duration;

use mockingbird_schema::{
    BundleError, Bursts, Collected, Cost, DETECTOR_BURSTS, Digest, Draft, Epoch, Estimate, Grant,
    History, KnownAnswer, LARGEST_BUNDLE, LONGEST_VALIDITY, Level, Listing, Manifest, Micros,
    Offer, Pace, References, SecretKey, Signed, Signer, Trust, UnixTime, Validity, Verified,
    WalkRules, cosign,
};

const NOW: UnixTime = UnixTime(1_000_000);
const DAY: Duration = Duration::from_hours(24);

fn draft(epoch: u64) -> Draft {
    let listing = |site: &str| Listing {
        site: site.parse().unwrap(),
        references: vec![Bursts(vec![0, 49, 1])],
        fingerprints: Vec::new(),
    };
    let estimate = Some(Estimate {
        visits: 1,
        site_named: 0.5,
        site_named_undefended: 0.9,
        cost: Cost::default(),
    });
    let offer = |level| Offer {
        level,
        pace: Pace::plain(99.0, Micros::from_secs(5), [0.5, 1.5]),
        estimate,
    };
    Draft {
        manifest: Manifest {
            epoch: Epoch(epoch),
            validity: Validity {
                valid_after: NOW,
                fresh_until: NOW + DAY,
                valid_until: NOW + 9 * DAY,
            },
            collected: Some(Collected { oldest: NOW, newest: NOW }),
            walk: WalkRules::default(),
            level: Level::Strong,
            paces: Level::ALL.map(offer).into(),
            known_answers: vec![KnownAnswer { class: 1, probability: 0.5 }],
        },
        references: References {
            listings: vec![listing("a.example"), listing("b.example")],
            open_world: Vec::new(),
            maxima: vec![1; DETECTOR_BURSTS],
        },
        detector: b"a detector".to_vec(),
    }
}

fn identity(authority: u8) -> SecretKey {
    SecretKey::from_seed(&[authority; 32])
}

fn signer(authority: u8, serial: u8, revoked_below: u32) -> Signer {
    let key = SecretKey::from_seed(&[100 + 10 * authority + serial; 32]);
    let expires = NOW + LONGEST_VALIDITY;
    let grant = Grant { signing_key: key.public(), serial: serial.into(), revoked_below, expires };
    Signer { key, certificate: identity(authority).certify(grant) }
}

fn trust(threshold: usize, authorities: &[u8]) -> Trust {
    Trust::new(threshold, authorities.iter().map(|&one| identity(one).public()).collect()).unwrap()
}

fn open(bytes: &[u8], trust: &Trust, history: &History) -> Result<Verified, BundleError> {
    Signed::verify(bytes, trust)?.check_time(NOW)?.check_history(history)?.open()
}

fn first(bytes: &[u8]) -> Result<Verified, BundleError> {
    open(bytes, &trust(1, &[1]), &History::default())
}

fn signed(draft: &Draft) -> Vec<u8> {
    draft.sign(&signer(1, 1, 0)).unwrap()
}

#[test]
fn a_bundle_comes_back_as_it_was_drafted() {
    let (draft, bundle) = (draft(1), first(&signed(&draft(1))).unwrap());
    assert_eq!((bundle.manifest(), bundle.references()), (&draft.manifest, &draft.references));
    assert_eq!(
        (bundle.detector(), bundle.certificates()),
        (&draft.detector[..], &[signer(1, 1, 0).certificate][..])
    );
    let level = |wanted| bundle.manifest().offer(wanted).unwrap().level;
    assert_eq!([level(None), level(Some(Level::Fast))], [Level::Strong, Level::Fast]);
    assert_eq!(draft.references.class_of(&"b.example".parse().unwrap()), Some(1));
    assert_eq!(Level::ALL.map(|level| level.to_string().parse()), Level::ALL.map(Ok));
    assert_eq!(Digest::of(b"").to_string().parse(), Ok(Digest::of(b"")));
}

#[test]
fn no_signed_byte_can_change_and_none_can_be_added_or_cut() {
    let bytes = signed(&draft(1));
    for at in (0..bytes.len()).filter(|at| at % 23 == 0 || *at < 14) {
        let mut changed = bytes.clone();
        changed[at] ^= 3;
        assert!(first(&changed).is_err() && first(&bytes[..at]).is_err(), "byte {at}");
    }
    assert_eq!(first(&[&bytes[..], b"!"].concat()).err(), Some(BundleError::Extended(1)));
    assert_eq!(first(&vec![0; LARGEST_BUNDLE]).err(), Some(BundleError::NotABundle));
    assert_eq!(first(&vec![0; (16 << 20) + 1]).err(), Some(BundleError::TooLarge));
}

#[test]
fn each_bound_is_enforced() {
    fn reference(draft: &mut Draft) -> &mut Vec<u32> {
        &mut draft.references.listings[1].references[0].0
    }
    let breaks: [fn(&mut Draft); 24] = [
        |draft| draft.manifest.validity.fresh_until = UnixTime(NOW.0 - 1),
        |draft| draft.manifest.validity.fresh_until = NOW + 10 * DAY,
        |draft| draft.manifest.validity.valid_after = UnixTime(NOW.0 - 1),
        |draft| draft.manifest.collected = Some(Collected { oldest: NOW, newest: UnixTime(0) }),
        |draft| draft.manifest.walk.alpha_half_duplex = 21.0,
        |draft| draft.manifest.walk.pool = 0,
        |draft| draft.manifest.walk.most_steps = 1_001,
        |draft| draft.manifest.walk.stall_check_every = 4,
        |draft| draft.manifest.walk.confidence = 2.0,
        |draft| draft.manifest.paces.swap(0, 1),
        |draft| draft.manifest.paces[1].level = Level::Light,
        |draft| draft.manifest.paces.truncate(2),
        |draft| draft.manifest.paces[3].pace.murmur.trigger = 1,
        |draft| draft.manifest.known_answers.clear(),
        |draft| draft.manifest.known_answers[0].class = 2,
        |draft| draft.references.listings.truncate(1),
        |draft| draft.references.listings[0] = draft.references.listings[1].clone(),
        |draft| draft.references.listings[0].references.clear(),
        |draft| draft.references.maxima.clear(),
        |draft| draft.references.open_world.push(Bursts(vec![49])),
        |draft| reference(draft)[1] = 48,
        |draft| reference(draft).push(0),
        |draft| reference(draft).push(References::LARGEST_BURST + 1),
        |draft| reference(draft).resize(References::MOST_BURSTS + 1, 1),
    ];
    for (number, change) in breaks.into_iter().enumerate() {
        let mut draft = draft(1);
        change(&mut draft);
        assert!(matches!(first(&signed(&draft)), Err(BundleError::OutOfBounds(_))), "{number}");
    }
}

#[test]
fn a_window_opens_an_hour_early_and_closes_after_its_grace() {
    let validity = draft(1).manifest.validity;
    let is_valid = |now: u64| validity.check(UnixTime(now), DAY).is_ok();
    let (start, end) = (NOW.0 - 3_600, NOW.0 + 10 * 86_400);
    assert_eq!([start - 1, start, end, end + 1].map(is_valid), [false, true, true, false]);
    assert_eq!([1, 3].map(|days| validity.is_overdue(NOW + days * DAY)), [false, true]);

    let mut outlasts_its_key = draft(1);
    for (extra, expired) in [(0, false), (1, true)] {
        outlasts_its_key.manifest.validity.valid_until = UnixTime(NOW.0 + 90 * 86_400 + extra);
        let outcome = first(&signed(&outlasts_its_key));
        assert_eq!(matches!(outcome, Err(BundleError::CertificateExpired(..))), expired);
        assert_eq!(outcome.is_ok(), !expired);
    }
}

#[test]
fn history_refuses_a_rollback_until_the_key_that_made_it_is_revoked() {
    let trust = trust(1, &[1]);
    let held = first(&signed(&draft(5))).unwrap();
    let after = |held: &Verified, draft: &Draft, serial, revoked_below| {
        open(&draft.sign(&signer(1, serial, revoked_below)).unwrap(), &trust, held.history())
    };
    assert!(after(&held, &draft(5), 1, 0).is_ok());
    std::assert_matches!(after(&held, &draft(4), 2, 1), Err(BundleError::Rollback { .. }));
    let twin = Draft { detector: Vec::new(), ..draft(5) };
    std::assert_matches!(after(&held, &twin, 1, 0), Err(BundleError::Equivocation(_)));
    let [later, freed] =
        [(6, 0), (4, 2)].map(|(epoch, below)| after(&held, &draft(epoch), 2, below).unwrap());
    std::assert_matches!(after(&freed, &draft(9), 1, 0), Err(BundleError::Revoked(_, 1)));
    assert!(
        later.history().is_ahead_of(held.history()) && freed.history().is_ahead_of(later.history())
    );
    assert!(!held.history().is_ahead_of(held.history()));
    let stored = toml::to_string(freed.history()).unwrap();
    assert_eq!(&toml::from_str::<History>(&stored).unwrap(), freed.history());
}

#[test]
fn a_threshold_counts_each_trusted_authority_once() {
    let (both, none) = (trust(2, &[1, 2]), History::default());
    let once = signed(&draft(1));
    let and = |bytes: &[u8], authority| cosign(bytes, &signer(authority, 2, 0)).unwrap();
    for too_few in [once.clone(), and(&once, 1), and(&once, 3)] {
        std::assert_matches!(
            open(&too_few, &both, &none),
            Err(BundleError::Untrusted { signed: 1, .. })
        );
    }
    let is_canonical = |bytes: &[u8], trust| open(bytes, trust, &none).unwrap().is_canonical();
    let (twice, either) = (and(&once, 2), trust(1, &[1, 2]));
    assert!(is_canonical(&twice, &both));
    assert!(!is_canonical(&and(&twice, 3), &both));
    assert!(!is_canonical(&once, &either) && !is_canonical(&and(&once, 3), &either));
}

#[test]
fn format_1_gives_its_common_flocks_pace_at_its_one_level() {
    let stored =
        |name| std::fs::read(format!("{}/../tests/v1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let trust = String::from_utf8(stored("vectors/one.toml")).unwrap().parse().unwrap();
    let bytes = stored("vectors/good.bundle");
    let manifest = Signed::verify(&bytes, &trust).unwrap().manifest().clone();
    let [Offer { level: Level::Balanced, pace, estimate: None }] = &manifest.paces[..] else {
        panic!("{:?}", manifest.paces);
    };
    assert_eq!((pace.check(), pace.surge.usual_rate()), (Ok(()), 387));
}
