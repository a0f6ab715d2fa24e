//! What users have stored in each format version opens whole. The files in `v1/` and `v2/` never
//! change.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use mockingbird_client::{Bundle, Directory, Installed};
use mockingbird_schema::{Digest, Epoch, History, Level, Trust, UnixTime};
use mockingbird_server::{Home, Rotation};
use serde::Deserialize;

use crate::support::ends::{Managed, listen};
use crate::support::sandbox::Sandbox;
use crate::support::{DAY, assert_says};

/// Each version's folder, and when its files were made.
const VERSIONS: [(&str, UnixTime); 2] = [
    (concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/v1"), UnixTime(1_799_020_800)),
    (concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/v2"), UnixTime(1_799_405_640)),
];
/// These were refused for their flocks, which a client now reads past and never follows.
const ABOUT_FLOCKS: [&str; 3] = [
    "v1/vectors/dense-stop-points.bundle",
    "v1/vectors/reshuffled.bundle",
    "v1/vectors/tiny-flock.bundle",
];

fn for_each_version(check: impl Fn(Sandbox, UnixTime)) {
    for (folder, then) in VERSIONS {
        let sandbox = Sandbox::new();
        sandbox.shell(&format!("cp -R '{folder}'/{{directory,cache,bridge}} ."));
        check(sandbox, then);
    }
}

#[derive(Deserialize)]
struct Vector {
    trust: String,
    now: UnixTime,
    after: Option<String>,
    /// `None` if the bundle must be accepted.
    refusal: Option<String>,
}

#[test]
fn each_vector_has_the_outcome_that_it_states() {
    let files =
        VERSIONS.iter().flat_map(|(folder, _)| fs::read_dir(format!("{folder}/vectors")).unwrap());
    let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    files.retain(|path| path.extension().unwrap() == "bundle");
    assert_eq!(files.len(), 23 + 11);
    for path in files {
        let folder = path.parent().unwrap();
        let stated = fs::read(path.with_extension("json")).unwrap();
        let Vector { trust, now, after, refusal } = serde_json::from_slice(&stated).unwrap();
        let trust: Trust = fs::read_to_string(folder.join(trust)).unwrap().parse().unwrap();
        let load = |history: &History, path: &Path| {
            Bundle::load_after(history, &fs::read(path).unwrap(), &trust, now)
        };
        let earlier = after.map(|name| load(&History::default(), &folder.join(name)).unwrap());
        let history = earlier.map(|bundle| bundle.history().clone()).unwrap_or_default();
        match (load(&history, &path), refusal) {
            (Ok(_), None) => {}
            (Ok(_), Some(_)) if ABOUT_FLOCKS.iter().any(|name| path.ends_with(name)) => {}
            (Err(error), Some(cause)) => assert_says(error, &cause),
            (outcome, _) => panic!("{}: {:?}", path.display(), outcome.err()),
        }
    }
}

#[test]
fn a_cache_keeps_its_bundle_and_its_history() {
    for_each_version(|sandbox, then| {
        let open = || {
            let trust = sandbox.text("directory/trust.toml").parse().unwrap();
            Directory::open(trust, sandbox.path("cache"))
                .unwrap()
                .with_clock(Arc::new(move || then))
        };
        let bundle = open().current().unwrap();
        assert!(bundle.bytes() == sandbox.read("directory/public/v1/bundle"));
        open().plan("unlisted.example").unwrap();

        // The history alone must refuse the first epoch, whose key has been revoked.
        fs::remove_file(sandbox.path("cache/bundle")).unwrap();
        let archive = sandbox.files("directory/public/v1/bundles");
        let first = archive.values().find(|&bytes| bytes != bundle.bytes()).unwrap();
        assert_says(open().install(first).unwrap_err(), "revoked");
        assert_eq!(open().install(bundle.bytes()).unwrap(), Installed::New);
    });
}

#[test]
fn a_directory_goes_on_with_its_keys_settings_traces_and_records() {
    for_each_version(|sandbox, then| {
        let later = then + DAY;
        let home = Home::open(sandbox.path("directory")).unwrap();
        let (config, trust) = (home.config().unwrap(), home.trust().unwrap());
        assert_eq!((config.level, config.keep, config.validity), (Level::Light, 3, 20 * DAY));
        let stored = Bundle::load(
            &mut Default::default(),
            &sandbox.read("directory/public/v1/bundle"),
            &trust,
            then,
        )
        .unwrap();

        let server = sandbox.start("serve directory");
        let served = sandbox.shell(&format!(
            "curl -fsS --cacert directory/tls/cert.pem {}/v1/bundles/{} | sha256sum",
            server.url,
            stored.digest()
        ));
        assert_says(served, &Digest::of(stored.bytes()).to_string());
        drop(server);

        let visits = mockingbird_traces::read(&sandbox.path("directory/traces.tar.xz")).unwrap();
        let publish = || home.publish(&visits, &config, later, &|_, _, _| {}).unwrap();
        let next = publish();
        assert!(next.bundle.references().listings == stored.references().listings);
        assert_eq!(next.bundle.certificates(), stored.certificates());
        // Version 1 stored the files' dates. These traces have none of their own.
        assert_eq!(next.bundle.manifest().collected, None);
        assert!(next.bundle.manifest().paces.iter().all(|offer| offer.estimate.is_some()));

        // With no bundle to catch up from, the epoch can only come from the ledger.
        fs::remove_dir_all(sandbox.path("directory/public")).unwrap();
        home.rotate(None, Rotation::Routine, later).unwrap();
        let last = Bundle::load_after(stored.history(), publish().bundle.bytes(), &trust, later);
        assert_eq!(last.unwrap().manifest().epoch, Epoch(4));
    });
}

#[test]
fn a_bridge_keeps_the_words_of_its_line() {
    for_each_version(|sandbox, _| {
        let (line, (_or_port, address)) =
            (sandbox.text("bridge/mockingbird-bridge-line.txt"), listen());
        let bridge = Managed::bridge(&sandbox, &format!("ORPORT={address}"), "");
        let stored: Vec<_> = line.split_whitespace().filter(|word| word.contains('=')).collect();
        assert!(!stored.is_empty());
        assert_says(&bridge.arguments, &stored.join(";"));
    });
}
