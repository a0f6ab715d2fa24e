//! `collect`, with the real tor and Chromium on a private network.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;

use mockingbird_schema::Direction;

use crate::support::sandbox::Sandbox;
use crate::support::{assert_says, now};

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests");
/// What a relay cell carries of a stream.
const PAYLOAD: usize = 498;

/// It tries the two ways round a proxy: an address on loopback, and WebRTC's UDP.
const BUSY_PAGE: &str = r#"<img src="http://127.0.0.1/image"><script>
    const peer = new RTCPeerConnection({iceServers: [{urls: "stun:10.0.0.2:3478"}]});
    peer.createDataChannel("");
    peer.setLocalDescription();
    const agent = navigator.userAgent.includes("Headless") ? "headless" : "usual";
    new Image().src = `/seen-${agent}-${navigator.webdriver}-${innerWidth}x${innerHeight}`;
    alert("This would hold the load back.");
</script>"#;

#[test]
fn it_records_its_own_visits_marks_failures_and_resumes() {
    let sandbox = Sandbox::new();
    sandbox.write("pages/plain.html", " ".repeat(200 * PAYLOAD));
    sandbox.write("pages/slow.html", " ".repeat(200 * PAYLOAD));
    sandbox.write("pages/busy.html", BUSY_PAGE);
    sandbox.write(
        "pages/image",
        [b"GIF89a\x01\0\x01\0\0\0\0!\xfe", &[255; 600 * PAYLOAD][..]].concat(),
    );
    let page = |name| format!("http://{name}.example/{name}.html\n");
    sandbox.write("sites", ["plain", "busy", "missing"].map(page).concat());
    sandbox.write("slow-site", page("slow"));
    symlink(TESTS, sandbox.path("tests")).unwrap();
    sandbox.shell("tests/tor/network.sh --no-client tests/collect.sh");

    assert_says(sandbox.text("first-run"), "error: interrupted");
    assert_says(sandbox.text("second-run"), "[6/9]");
    assert_says(sandbox.text("second-run"), "HTTP status 404");
    assert_says(sandbox.text("second-run"), "three failures in a row: missing.example.");
    assert_says(sandbox.text("slow-run"), "slow.example-2.failed: not loaded after 1s");
    assert_says(sandbox.text("slow-run"), "status 1");
    assert!(mockingbird_traces::read(&sandbox.path("slow")).is_err());
    assert!(sandbox.path("visits/missing.example-2.failed").exists());

    // Headers and half-full cells add a little. A file that was cached, or went round tor, would
    // leave far fewer.
    let visits = mockingbird_traces::read(&sandbox.path("visits")).unwrap();
    assert_eq!(visits.len(), 6);
    for visit in &visits {
        let cells = if visit.name.starts_with("busy") { 600 } else { 200 };
        let incoming = visit.trace.iter().filter(|cell| cell.direction() == Direction::Incoming);
        let incoming = incoming.count();
        assert!((cells..cells + cells / 10).contains(&incoming), "{}: {incoming}", visit.name);
        assert_eq!(visit.trace[0].direction(), Direction::Outgoing);
        assert!(now().since(visit.recorded.unwrap()).as_secs() < 3600);
    }
    assert_eq!(sandbox.text("datagrams"), "0\n");
    assert_eq!(sandbox.text("left-over"), "");
    let requests = sandbox.text("requests");
    assert_says(&requests, "busy.example/favicon.ico seen=1");
    assert_says(&requests, "busy.example/seen-usual-false-1400x900");
    assert!(!requests.contains("busy.html seen=1"), "a cookie outlived its visit");

    // Lines such as `650 STREAM 7 SENTCONNECT 3 127.0.0.1:80`. tor has mapped the name by then.
    let streams = sandbox.text("streams");
    let events = streams.lines().filter(|line| !line.contains(".exit:"));
    let events: Vec<Vec<_>> = events.map(|line| line.split(' ').collect()).collect();
    let values = |kind, column: usize| -> BTreeSet<&str> {
        events
            .iter()
            .filter(|event| event.get(3) == Some(&kind))
            .map(|event| event[column])
            .collect()
    };
    let hosts = ["127.0.0.1:80", "busy.example:80", "missing.example:80", "plain.example:80"];
    assert_eq!(values("NEW", 5), hosts.into());
    let made = sandbox.text("second-run").matches(".example-").count();
    assert!(values("SENTCONNECT", 4).len() >= made, "visits shared a circuit: {streams}");
}

#[test]
fn a_tor_that_would_carry_anything_else_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("sites", "a.example");
    for (torrc, arguments, cause) in [
        (
            "HiddenServiceDir onion\nHiddenServicePort 80",
            "",
            "sets HiddenServiceDir, which would let",
        ),
        ("HTTPTunnelPort 9080", "", "sets HTTPTunnelPort, which would let other people's traffic"),
        ("Socks5Proxy 127.0.0.1:1", "", "sets Socks5Proxy, which could not be honored"),
        ("ClientTransportPlugin a exec /bin/false", "", "would hide the cells"),
        ("Nonsense 1", "", "Unknown option 'Nonsense'"),
        ("", "--tor ./absent", "cannot run ./absent"),
        ("", "--browser 'absent; touch injected'", "Install Chromium"),
    ] {
        sandbox.write("torrc", torrc);
        let command = format!(
            "mockingbird collect sites --out visits --torrc torrc --no-sandbox {arguments}"
        );
        assert_says(
            sandbox.shell(&format!(
                "! unshare -rn sh -c 'ip link set lo up && \"$@\"' - {command} 2>&1"
            )),
            cause,
        );
    }
    assert!(!sandbox.path("injected").exists());
}

#[test]
fn root_is_refused_unless_it_gives_up_the_sandbox() {
    let sandbox = Sandbox::new();
    sandbox.write("sites", "a.example");
    let as_root =
        "! unshare -rn sh -c 'ip link set lo up && mockingbird collect sites --out visits' 2>&1";
    assert_says(sandbox.shell(as_root), "without its sandbox\nRun it as another user");
}

#[test]
fn the_list_is_checked_before_anything_starts() {
    let sandbox = Sandbox::new();
    sandbox.write("sites", "a.example\nfile:///etc/passwd\n");
    sandbox.fails("collect sites --out visits --tor ./absent", "sites: line 2: \"file:");
    assert!(!sandbox.path("visits").exists());
    sandbox.write("sites", "1,www.A.example\r\n");
    let printed = sandbox.run("collect sites --out visits --tor ./absent --dry-run");
    assert_eq!(printed, "a.example\thttps://www.a.example/\n");
}

#[test]
fn the_sample_has_twenty_good_visits_to_each_of_its_pages() {
    let archive = include_bytes!("../cli/sample/visits.tar.xz");
    let visits = mockingbird_traces::read_archive("sample.tar.xz", archive).unwrap();
    let pages =
        include_str!("../cli/sample/pages.txt").lines().filter(|line| !line.starts_with('#'));
    let sites: Vec<_> = pages.filter_map(|line| line.split(' ').next()).collect();
    assert!(sites.len() >= 50 && archive.len() <= 3_000_000);
    for site in sites {
        let site = Some(format!("{site}.example").parse().unwrap());
        let good = visits.iter().filter(|visit| visit.site == site && !visit.failed());
        assert_eq!(good.count(), 20, "{site:?}");
    }
}

#[test]
fn the_demo_needs_no_files_and_ends_with_an_audit() {
    let output = Sandbox::new().run("demo");
    assert_says(&output, "560 visits to 56 sites");
    assert_says(&output, "4. Audited it on visits that it has not seen");
}
