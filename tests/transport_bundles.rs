//! How the transport's ends come by a bundle.

use mockingbird_client::Directory;
use mockingbird_schema::{UnixTime, Validity};

use crate::support::authority::{ALICE, BOB, START, with_epoch};
use crate::support::ends::{
    Ends, Managed, OWN_BUNDLE, accept, assert_carries, assert_unvisited, brisk, listen, read_all, with_bundle,
};
use crate::support::sandbox::Sandbox;
use crate::support::{DAY, assert_says, eventually};

fn epoch(ends: &Ends, end: &str) -> serde_json::Value {
    ends.status(end)["bundle"]["epoch"].clone()
}

fn announce(ends: &Ends) {
    ends.sandbox.run("announce --control client/mockingbird.sock -- sleep 0.5");
}

#[test]
fn the_bridge_line_is_all_that_a_client_needs_now_and_later() {
    let mut ends = Ends::brisk("");
    let tors = ends.connect();
    assert_carries(tors.each_ref());
    ends.await_saying("client", "Got the bundle of epoch 1 from the bridge");

    // The open link brings the next one in the spare slots of its surges.
    ends.sandbox.write("bundle", ALICE.sign(&with_epoch(&brisk(), 2)));
    eventually("the bridge reads it", || epoch(&ends, "bridge") == 2);
    eventually("the client gets it", || {
        announce(&ends);
        epoch(&ends, "client") == 2
    });
    assert_carries(tors.each_ref());

    // Both ends keep it, and neither goes back.
    ends.sandbox.write("bundle", ALICE.sign(&brisk()));
    ends.restart_bridge(OWN_BUNDLE);
    ends.await_saying("bridge", "SEVERITY=warning MESSAGE=\"bundle: ");
    ends.client.process.terminate();
    ends.client = Managed::client(&ends.sandbox, "", "");
    assert_carries(ends.connect().each_ref());
    assert!(epoch(&ends, "client") == 2 && epoch(&ends, "bridge") == 2);
    assert!(!ends.sandbox.text("client.out").contains("Got the bundle"));
}

#[test]
fn a_bridge_keeps_the_bundle_of_a_directory() {
    let sandbox = Sandbox::published();
    let server = sandbox.start("serve dir");
    let ends = Ends::start(sandbox, &format!("--trust dir/trust.toml --mirror {}", server.url), "");
    ends.await_saying("bridge", "Got the bundle of epoch 1 from a mirror");
    assert_carries(ends.connect().each_ref());
}

#[test]
fn a_bundle_that_the_lines_authorities_did_not_sign_is_refused() {
    let ends = Ends::brisk("");
    let [alice, bob] = [ALICE, BOB].map(|authority| authority.identity().public().to_string());
    ends.assert_refuses(
        &ends.bridge.arguments.replace(&alice, &bob),
        "the bridge's bundle is refused",
    );
    assert!(epoch(&ends, "client").is_null());
}

#[test]
fn a_clients_own_trust_and_bundle_override_the_bridges() {
    let sandbox = with_bundle(&with_epoch(&brisk(), 9));
    sandbox.write("older", ALICE.sign(&brisk()));
    sandbox.write("bob.toml", BOB.trust().to_string());
    let mut ends = Ends::start(sandbox, OWN_BUNDLE, "--trust bob.toml");
    ends.assert_refuses(&ends.bridge.arguments, "the bridge's bundle is refused");
    assert!(read_all(&accept(&ends.or_port)).is_empty());

    ends.client.process.terminate();
    ends.client = Managed::client(&ends.sandbox, "", "--bundle older");
    let tors = ends.connect();
    let spare = 3 * ends.sandbox.read("bundle").len() as u64;
    eventually("the bridge has had the slots to send its own", || {
        announce(&ends);
        ends.status("client")["wire_bytes"].as_u64() > Some(spare)
    });
    assert_carries(tors.each_ref());
    assert_eq!(epoch(&ends, "client"), 1);
}

#[test]
fn with_no_usable_bundle_tor_is_refused_until_one_is_given() {
    let (mut expired, long_ago) = (brisk(), UnixTime(START.0 - (80 * DAY).as_secs()));
    expired.manifest.validity =
        Validity { valid_after: long_ago, fresh_until: long_ago, valid_until: long_ago + DAY };
    expired.manifest.collected = None;
    let ends = Ends::start(with_bundle(&expired), "", OWN_BUNDLE);
    ends.assert_refuses(&ends.bridge.arguments, "Refused a connection: no usable bundle");
    assert_says(ends.sandbox.text("client.out"), "expired");
    assert_eq!(ends.status("bridge")["wire_bytes"], 0);

    ends.sandbox.write("bundle", ALICE.sign(&brisk()));
    assert!(ends.client.connect(ends.bridge.address, &ends.bridge.arguments).is_ok());
}

#[test]
fn a_line_that_names_no_authorities_says_what_else_is_needed() {
    let ends = Ends::start(Sandbox::new(), "", "");
    ends.assert_refuses(&ends.bridge.arguments, "give --trust FILE and --bundle FILE");
    assert_unvisited(&ends.or_port);
}

#[test]
fn a_running_client_takes_a_bundle_that_another_process_has_cached() {
    let ends = Ends::start(with_bundle(&brisk()), "", "--trust trust.toml");
    let cache = Directory::open(ALICE.trust(), ends.sandbox.path("client/mockingbird-cache"));
    cache.unwrap().install(&ends.sandbox.read("bundle")).unwrap();
    assert_carries(ends.connect().each_ref());
}

#[test]
fn a_client_asks_a_mirror_only_in_a_way_that_its_user_has_named() {
    let (sandbox, (mirror, address)) = (Sandbox::published(), listen());
    let server = sandbox.start("serve dir");
    let mut ends =
        Ends::start(sandbox, "", &format!("--trust dir/trust.toml --mirror http://{address}"));
    ends.await_saying("client", "Give this tor's SOCKS port with --socks");
    ends.assert_refuses(&ends.bridge.arguments, "no usable bundle");
    assert!(!ends.sandbox.text("client.out").contains("Got no bundle"));
    assert_unvisited(&mirror);

    let directly = format!("--trust dir/trust.toml --mirror {} --fetch-directly", server.url);
    ends.client.process.terminate();
    ends.client = Managed::client(&ends.sandbox, "", &directly);
    ends.await_saying("client", "epoch 1 without Tor");
    assert!(ends.client.connect(ends.bridge.address, &ends.bridge.arguments).is_ok());
}
