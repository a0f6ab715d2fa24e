//! A directory and a mirror left to run.

use std::sync::Arc;

use mockingbird_client::Bundle;
use mockingbird_schema::{UnixTime, delta};
use mockingbird_server::Home;
use mockingbird_traces::synthetic;

use crate::support::authority::{ALICE, Client, SMALL, START, with_epoch};
use crate::support::sandbox::Sandbox;
use crate::support::{DAY, assert_says, eventually, now};

#[test]
fn serve_republishes_and_keeps_the_last_good_bundle() {
    let sandbox = Sandbox::new();
    sandbox.write_visits("traces", &synthetic::visits(3, 10, now()));
    sandbox.run("init dir");
    sandbox.write("dir/mockingbird.toml", "traces = \"../traces\"\nperiod = \"1s\"\nkeep = 1");
    let mut server = sandbox.start("serve dir");
    let epoch = || sandbox.status(&server)["epoch"].as_u64().unwrap_or(0);
    let health = || sandbox.curl(&format!("-w '%{{http_code}}' {}/health", server.admin));
    eventually("it asks", || health().contains("a first list of 3 sites"));
    sandbox.run("publish dir --force");
    let detector = sandbox.read("dir/public/v1/detector.onnx");
    eventually("it has published again", || epoch() >= 4);
    assert!(sandbox.read("dir/public/v1/detector.onnx") == detector);

    let broken = "traces/x\nHealth good\x1b[2J.cell";
    sandbox.write(broken, "0.0\t1\n0.1\tsideways\n");
    eventually("health fails", || health().ends_with("503"));
    assert_says(health(), r#"x\nHealth good\u{1b}[2J.cell: line 2: "sideways""#);
    let public = sandbox.curl(&format!("{0}/ {0}/v1/status", server.url));
    assert_says(&public, "publishing failed");
    assert!(["traces/", "sideways", "Health good"].iter().all(|secret| !public.contains(secret)));
    assert_eq!(sandbox.files("dir/public/v1/bundles").len(), 2);
    sandbox.run(&format!("fetch {} --trust dir/trust.toml --cache cache", server.url));

    std::fs::remove_file(sandbox.path(broken)).unwrap();
    sandbox.write_visits("traces", &synthetic::visits(4, 11, now()));
    eventually("the new site is listed", || sandbox.status(&server)["sites"] == 4);
    eventually("it is healthy", || health() == "ok\n200");
    assert!(sandbox.read("dir/public/v1/detector.onnx") != detector);

    assert!(server.process.terminate().success());
    let log = sandbox.text("log");
    assert!(
        log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()),
        "{log}"
    );
    assert!(log.contains("stopping") && !log.contains("127.0.0.1"), "{log}");
}

#[test]
fn traces_that_are_defended_or_have_lost_their_timing_do_not_go_live_unnoticed() {
    let sandbox = Sandbox::published();
    let bundle = "--bundle dir/public/v1/bundle --trust dir/trust.toml";
    sandbox.run(&format!("defend traces {bundle} --out defended"));
    sandbox.fails("publish dir --traces defended", "is defended output");

    sandbox.shell(
        "cd traces; mkdir ../untimed; for visit in *; do cut -f 2 $visit > ../untimed/$visit; done",
    );
    let defended = sandbox.run(&format!("defend untimed {bundle} --profile paper --out defended"));
    assert_says(defended, "extra time 0%");
    sandbox.fails("publish dir --traces untimed", "no timing");

    let server = sandbox.start("serve dir");
    let fetch = |cache| format!("fetch {} --trust dir/trust.toml --cache {cache}", server.url);
    sandbox.run(&fetch("cache"));
    assert_says(sandbox.run("publish dir --traces untimed --force"), "only the paper profile");
    eventually("health fails", || sandbox.health(&server).contains("no pace"));
    sandbox.fails(&fetch("cache"), "epoch 2 has no pace");
    sandbox.run("plan a.example --cache cache --trust dir/trust.toml");
    assert_says(sandbox.run(&fetch("new")), "cached epoch 2");
}

#[test]
fn a_client_gives_up_a_usable_bundle_only_once_it_ends_or_is_revoked() {
    let mut unpaced = with_epoch(&SMALL, 6);
    unpaced.manifest.paces.clear();
    unpaced.manifest.validity.valid_until = *START + 30 * DAY;
    let mut client = Client::holding(&SMALL);
    client.reopen();
    client.refuses(&ALICE.sign(&unpaced), "no pace");
    let later = client.directory.clone().with_clock(Arc::new(|| *START + 14 * DAY));
    later.install(&ALICE.sign(&unpaced)).unwrap();

    let revoking = unpaced.sign(&ALICE.signer(2, 2)).unwrap();
    Client::holding(&SMALL).directory.install(&revoking).unwrap();
}

#[test]
fn a_drastic_change_is_refused_with_its_cause_until_it_is_forced() {
    let sandbox = Sandbox::published();
    let live = sandbox.read("dir/public/v1/bundle");
    sandbox.shell(
        r#"mkdir half cut slow; cp traces/site[01]* half; cd traces; for visit in *; do
            head -60 $visit > ../cut/$visit
            awk 'NR == 1 { start = $1 } { printf "%.6f %s\n", 10 * ($1 - start), $2 }' $visit > ../slow/$visit
        done"#,
    );
    sandbox.fails("publish dir --traces half", "from 3 sites to 2");
    sandbox.fails("publish dir --traces cut", "the usual visit has 60 cells");
    sandbox.fails("publish dir --traces slow", "the pace would go from");
    assert!(sandbox.read("dir/public/v1/bundle") == live);

    // Neither a revocation nor damage to the live bundle lifts the guard.
    sandbox.shell("mockingbird keys revoke dir; echo >> dir/public/v1/bundle");
    sandbox.fails("publish dir --traces half", "from 3 sites to 2");
    assert_says(sandbox.run("publish dir --traces half --force"), "Epoch                    2");
    sandbox.run("publish dir --traces half");
}

#[test]
fn a_clock_that_goes_back_is_refused_and_a_jump_forward_can_be_undone() {
    let sandbox = Sandbox::published();
    let home = Home::open(sandbox.path("dir")).unwrap();
    let visits = mockingbird_traces::read(&sandbox.path("traces")).unwrap();
    let publish = |time, force| {
        let mut config = home.config().unwrap();
        config.force = force;
        home.publish(&visits, &config, time, &|_, _, _| {}).map(|published| published.bundle)
    };
    for force in [false, true] {
        assert_says(publish(UnixTime(3), force).unwrap_err(), "the clock says 1970");
    }
    let ahead = publish(now() + 100 * DAY, false).unwrap();

    sandbox.write("dir/mockingbird.toml", "traces = \"../traces\"");
    let server = sandbox.start("serve dir");
    eventually("it asks", || sandbox.health(&server).contains("once with --force"));
    let mended = publish(now(), true).unwrap();
    assert_eq!(mended.manifest().collected, ahead.manifest().collected);
    eventually("it is healthy", || sandbox.health(&server) == "ok\n");
    assert_says(
        sandbox.run(&format!("fetch {} --trust dir/trust.toml --cache cache", server.url)),
        "epoch 3",
    );
}

#[test]
fn a_damaged_file_on_disk_is_never_served() {
    let sandbox = Sandbox::published();
    let (server, good) = (sandbox.start("serve dir"), sandbox.read("dir/public/v1/bundle"));
    sandbox.write("dir/public/v1/bundle", &good[..good.len() - 1]);
    eventually("health says why", || sandbox.health(&server).contains("cut short"));
    sandbox.curl(&format!("-o fetched {}/v1/bundle", server.url));
    assert!(sandbox.read("fetched") == good);
    assert_says(sandbox.run("publish dir --traces traces"), "Epoch                    2");
}

#[test]
fn signing_old_references_again_never_passes_for_fresh() {
    let sandbox = Sandbox::new();
    let recorded = UnixTime(now().0 - 40 * DAY.as_secs());
    sandbox.write_visits("traces", &synthetic::visits(3, 10, recorded));
    sandbox.shell("mockingbird init dir; mockingbird publish dir --traces traces --force");
    let server = sandbox.start("serve dir");
    assert_says(sandbox.curl(&format!("{}/health", server.admin)), "40.0 days old");
    let bundle = Bundle::load(
        &mut Default::default(),
        &sandbox.read("dir/public/v1/bundle"),
        &sandbox.text("dir/trust.toml").parse().unwrap(),
        now(),
    )
    .unwrap();
    assert_eq!(bundle.manifest().collected.unwrap().newest, recorded);

    sandbox.run("traces traces --to-text undated");
    assert_says(sandbox.run("publish dir --traces undated"), "recorded at an unknown time");
    sandbox.write_visits("future", &synthetic::visits(3, 10, now() + 2 * DAY));
    assert_says(sandbox.run("publish dir --traces future"), "recorded at an unknown time");
}

#[test]
fn a_mirror_follows_without_keys_and_outlives_its_source() {
    let sandbox = Sandbox::published();
    sandbox.write("copy/mockingbird.toml", "period = \"1s\"");
    let origin = sandbox.start("serve dir");
    let mirror =
        sandbox.start(&format!("mirror copy --from {} --trust dir/trust.toml", origin.url));
    let metrics = || sandbox.curl(&format!("{}/metrics", mirror.admin));
    sandbox.run("publish dir --traces traces");
    eventually("the mirror has it", || metrics().contains("mockingbird_epoch 2"));
    drop(origin);
    eventually("the mirror notices", || metrics().contains("mockingbird_healthy 0"));
    assert_says(
        sandbox.run(&format!("fetch {} --trust copy/trust.toml --cache cache", mirror.url)),
        "epoch 2",
    );
    assert!(!sandbox.path("copy/keys").exists());

    let fetch = |pin: &str, trust| {
        format!("fetch {}{pin} --trust {trust}/trust.toml --cache pinned", mirror.url)
    };
    let pin = sandbox.shell("openssl x509 -in copy/tls/cert.pem -outform der | sha256sum");
    sandbox.fails(&fetch("", "dir"), "not pinned");
    sandbox.fails(&fetch("?pin=12", "dir"), "base URL");
    sandbox.fails(&fetch(&format!("?pin={:064}", 0), "copy"), "not the one that the address pins");
    assert_says(sandbox.run(&fetch(&format!("/?pin={}", &pin[..64]), "dir")), "epoch 2");
}

#[test]
fn an_overdue_bundle_fails_health_and_warns_long_before_it_ends() {
    let sandbox = Sandbox::new();
    let home = Home::init(sandbox.path("dir"), &[], now()).unwrap();
    let then = UnixTime(now().0 - 3 * DAY.as_secs());
    let visits = synthetic::visits(3, 5, then);
    let mut config = home.config().unwrap();
    config.force = true;
    home.publish(&visits, &config, then, &|_, _, _| {}).unwrap();
    let origin = sandbox.start("serve dir");
    let mirror =
        sandbox.start(&format!("mirror copy --from {} --trust dir/trust.toml", origin.url));
    for server in [&origin, &mirror] {
        eventually("health fails", || sandbox.health(server).contains("next bundle is overdue"));
    }
    let fetch =
        format!("mockingbird fetch {} --trust dir/trust.toml --cache cache 2>&1", origin.url);
    assert_says(sandbox.shell(&fetch), "warning: the next bundle is overdue");
}

#[test]
fn a_publishing_that_hangs_is_stopped() {
    let sandbox = Sandbox::new();
    sandbox.shell("mockingbird init dir; mkfifo dir/stuck");
    sandbox.write("dir/mockingbird.toml", "traces = \"stuck\"\npublish_timeout = \"1s\"");
    let server = sandbox.start("serve dir");
    eventually("it gives up", || sandbox.health(&server).contains("stopped after 1s"));
    let children = format!("cat /proc/{}/task/*/children", server.process.0.id());
    eventually("the child is gone", || sandbox.shell(&children).is_empty());
}

#[test]
fn sites_come_and_go_and_deltas_stay_small() {
    let sandbox = Sandbox::new();
    let home = Home::init(sandbox.path("dir"), &[], now()).unwrap();
    let client = Client::trusting(home.trust().unwrap());
    let publish = |visits: &[_]| {
        let published =
            home.publish(visits, &home.config().unwrap(), now(), &|_, _, _| {}).unwrap();
        client.accepts(published.bundle.bytes());
        published
    };
    let first = publish(&synthetic::visits(54, 10, now())).bundle;

    let a_tenth_new = publish(&synthetic::visits(54, 11, now()));
    assert!(!a_tenth_new.retrained && a_tenth_new.bundle.references() != first.references());
    assert!(
        5 * delta::make(first.bytes(), a_tenth_new.bundle.bytes()).unwrap().len()
            <= first.bytes().len()
    );

    let mut changed = synthetic::visits(57, 6, now());
    changed.retain(|visit| !visit.name.starts_with("site7."));
    assert_eq!(publish(&changed).bundle.references().listings.len(), 56);
}
