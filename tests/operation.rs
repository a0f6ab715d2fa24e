//! A directory and a mirror left to run.

use mockingbird_client::Bundle;
use mockingbird_schema::delta;
use mockingbird_server::Home;
use mockingbird_traces::synthetic;

use crate::support::authority::Client;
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
    eventually("it has published", || epoch() >= 1);
    let detector = sandbox.read("dir/public/v1/detector.onnx");
    eventually("it has published again", || epoch() >= 4);
    assert!(sandbox.read("dir/public/v1/detector.onnx") == detector);

    sandbox.write("traces/site0.example-10", "0.0\t1\n0.1\tsideways\n");
    eventually("health fails", || health().ends_with("503"));
    assert_says(&sandbox.status(&server)["problems"], "site0.example-10");
    assert_eq!(sandbox.files("dir/public/v1/bundles").len(), 2);
    sandbox.run(&format!("fetch {} --trust dir/trust.toml --cache cache", server.url));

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
    sandbox.fails("publish dir --traces untimed --unattended", "no timing");
    assert_says(sandbox.run("publish dir --traces untimed"), "only the paper profile");
    assert_says(&sandbox.status(&sandbox.start("serve dir"))["problems"], "no pace");
}

#[test]
fn a_damaged_file_on_disk_is_never_served() {
    let sandbox = Sandbox::published();
    let (server, good) = (sandbox.start("serve dir"), sandbox.read("dir/public/v1/bundle"));
    sandbox.write("dir/public/v1/bundle", &good[..good.len() - 1]);
    eventually("the status says why", || {
        sandbox.status(&server)["problems"].to_string().contains("cut short")
    });
    sandbox.curl(&format!("-o fetched {}/v1/bundle", server.url));
    assert!(sandbox.read("fetched") == good);
    assert_says(sandbox.run("publish dir --traces traces"), "Epoch                    2");
}

#[test]
fn signing_old_references_again_never_passes_for_fresh() {
    let sandbox = Sandbox::new();
    sandbox.write_visits("traces", &synthetic::visits(3, 10, now()));
    sandbox.shell("mockingbird init dir; touch -d '40 days ago' traces/*; mockingbird publish dir --traces traces");
    sandbox.shell("touch traces/*; mockingbird publish dir --traces traces");
    let server = sandbox.start("serve dir");
    assert_says(sandbox.curl(&format!("{}/health", server.admin)), "40.0 days old");
    let bundle = Bundle::load(
        &sandbox.read("dir/public/v1/bundle"),
        &sandbox.text("dir/trust.toml").parse().unwrap(),
        now(),
    )
    .unwrap();
    assert!(now().since(bundle.manifest().collected.unwrap().newest) > 39 * DAY);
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

    let mut unattended = home.config().unwrap();
    unattended.unattended = true;
    let refused =
        home.publish(&synthetic::visits(20, 10, now()), &unattended, now(), &|_, _, _| {});
    assert_says(refused.unwrap_err(), "most sites are missing");

    let mut changed = synthetic::visits(57, 6, now());
    changed.retain(|visit| !visit.name.starts_with("site7."));
    assert_eq!(publish(&changed).bundle.references().listings.len(), 56);
}
