//! Kills, a full disk, damage, and two processes at once.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::Instant;

use mockingbird_client::{Bundle, Directory, Trust};
use mockingbird_schema::Digest;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::authority::{ALICE, Client, LARGE, SMALL, with_epoch};
use crate::support::mock::Mock;
use crate::support::sandbox::Sandbox;
use crate::support::{assert_says, now};

/// Kills 200 runs at random moments of the time that a whole one takes, and checks after each.
fn kill_at_random(mut command: impl FnMut() -> Command, mut check: impl FnMut()) {
    let (mut rng, mut killed) = (StdRng::seed_from_u64(1), 0);
    let mut start = || command().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while killed < 200 {
        let started = Instant::now();
        assert!(start().wait().unwrap().success(), "it cannot run after a kill");
        let whole = started.elapsed();
        for _ in 0..20 {
            let mut child = start();
            std::thread::sleep(whole.mul_f64(rng.random()));
            child.kill().unwrap();
            let code = child.wait().unwrap().code();
            assert!(code.is_none_or(|code| code == 0));
            killed += usize::from(code.is_none());
            check();
        }
    }
}

#[test]
fn kills_during_publishing_tear_no_bundle_and_reuse_no_epoch() {
    let sandbox = Sandbox::published();
    let trust: Trust = sandbox.text("dir/trust.toml").parse().unwrap();
    let (mut signed, mut live, mut edits) = (BTreeMap::new(), 0, 0);
    let publish = || {
        // Otherwise two runs in one second would sign the same bytes, and hide a reused epoch.
        edits += 1;
        sandbox.write("dir/mockingbird.toml", format!("keep = 2\nperiod = \"{edits}m\""));
        sandbox.command("publish dir --traces traces")
    };
    kill_at_random(publish, || {
        let epoch = |bytes: &[u8]| {
            Bundle::load(&mut Default::default(), bytes, &trust, now()).unwrap().manifest().epoch.0
        };
        let latest = epoch(&sandbox.read("dir/public/v1/bundle"));
        assert!(latest >= std::mem::replace(&mut live, latest));
        for (name, bytes) in sandbox
            .files("dir/public/v1/bundles")
            .into_iter()
            .filter(|(name, _)| !name.starts_with('.'))
        {
            assert_eq!(Digest::of(&bytes).to_string(), name);
            assert_eq!(*signed.entry(epoch(&bytes)).or_insert(name.clone()), name);
        }
    });
    assert_eq!(sandbox.status(&sandbox.start("serve dir"))["epoch"], live);
}

#[test]
fn kills_during_a_fetch_leave_a_usable_cache() {
    let client = Client::holding(&SMALL);
    client.sandbox.write("trust.toml", ALICE.trust().to_string());
    let offered = std::sync::Arc::new(std::sync::atomic::AtomicU64::new(6));
    let mirror = Mock::new(move |path, stream| {
        let epoch = offered.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        crate::support::mock::send(
            stream,
            if path == "/v1/bundle" { 200 } else { 404 },
            &ALICE.sign(&with_epoch(&SMALL, epoch)),
        )
    });
    let mut held = 5;
    kill_at_random(
        || {
            client
                .sandbox
                .command(&format!("fetch {} --trust trust.toml --cache cache", mirror.url()))
        },
        || {
            let directory = Directory::open(ALICE.trust(), client.sandbox.path("cache")).unwrap();
            let epoch = directory.bundle().unwrap().manifest().epoch.0;
            assert!(epoch >= std::mem::replace(&mut held, epoch));
            assert_says(
                directory.install(&ALICE.sign(&with_epoch(&SMALL, epoch - 1))).unwrap_err(),
                "rollback",
            );
        },
    );
}

/// A small tmpfs in a mount namespace of the test's own is the disk.
#[test]
fn a_full_disk_loses_nothing() {
    let sandbox = Sandbox::published();
    sandbox
        .shell("cp -r dir ahead; for _ in 1 2; do mockingbird publish ahead --traces traces; done");
    let [behind, ahead] = ["serve dir", "serve ahead"].map(|serve| sandbox.start(serve));
    sandbox.write(
        "script",
        r#"mkdir disk; mount -t tmpfs -o size=4m tmpfs disk; cp -r dir disk/
        fetch() { mockingbird fetch "$1" --trust dir/trust.toml --cache disk/cache; }
        fetch "$1"
        for free in 0 4 8 16 32 48 64 96; do
            cat /dev/zero > disk/filler 2> /dev/null || truncate -s -"$free"K disk/filler
            mockingbird publish disk/dir --traces traces --quiet 2>&1 | sed 's/^/publish: /' || true
            fetch "$2" 2>&1 | sed 's/^/fetch: /' || true
            mockingbird verify disk/dir/public/v1/bundle --trust dir/trust.toml
            mockingbird plan a.example --cache disk/cache --trust dir/trust.toml
        done
        rm disk/filler; mockingbird publish disk/dir --traces traces; fetch "$2""#,
    );
    let output = sandbox.shell(&format!(
        "unshare --map-root-user --mount bash -euo pipefail script {} {}",
        behind.url, ahead.url
    ));
    for command in ["publish", "fetch"] {
        assert!(
            output.lines().any(|line| line.starts_with(command) && line.contains("No space left")),
            "{output}"
        );
    }
    assert_says(output.lines().last().unwrap(), "epoch 3");
}

#[test]
fn the_cache_recovers_from_damage_to_any_file() {
    for file in ["bundle", "history"] {
        let mut client = Client::holding(&SMALL);
        let mut bytes = client.sandbox.read(&format!("cache/{file}"));
        bytes[100] ^= 1;
        client.sandbox.write(&format!("cache/{file}"), bytes);
        client.reopen();
        assert_eq!(client.directory.plan("site1.example").is_ok(), file != "bundle");
        client.refuses(&ALICE.sign(&with_epoch(&SMALL, 4)), "rollback");
        client.accepts(&ALICE.sign(&with_epoch(&SMALL, 5)));
    }
}

#[test]
fn a_folder_of_other_files_is_not_taken_for_a_damaged_cache() {
    for file in ["cache/bundle", "cache/history"] {
        let client = Client::trusting(ALICE.trust());
        client.sandbox.write(file, "the user's own");
        client.sandbox.write("cache/lock", "the user's too");
        client.refuses(&ALICE.sign(&SMALL), "a folder of its own");
    }
}

#[test]
fn processes_that_share_a_cache_end_at_the_highest_epoch() {
    let mut client = Client::trusting(ALICE.trust());
    client.sandbox.write("trust.toml", ALICE.trust().to_string());
    let mirrors =
        [3, 9, 1, 7, 8, 2].map(|epoch| Mock::serving(ALICE.sign(&with_epoch(&LARGE, epoch))));
    let fetch = |mirror: &Mock| {
        let mut command = client
            .sandbox
            .command(&format!("fetch {} --trust trust.toml --cache cache", mirror.url()));
        command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    for output in mirrors.each_ref().map(fetch).map(|child| child.wait_with_output().unwrap()) {
        assert!(
            output.status.success() || String::from_utf8_lossy(&output.stderr).contains("rollback")
        );
    }
    client.reopen();
    assert_eq!(client.epoch(), Some(9));
}
