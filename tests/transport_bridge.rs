//! The transport as a bridge's operator meets it: the line, strangers, caps and monitoring.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use crate::support::ends::{Ends, OWN_BUNDLE, assert_carries, assert_unvisited, noise, read_all};
use crate::support::sandbox::{PROGRAM, Process, Sandbox};
use crate::support::{assert_says, eventually};

/// Opens TLS connections to a port on loopback, sends each the same bytes, and says `ready`. Once
/// the bridge has closed them all, it prints what they were sent, in hex.
const STRANGERS: &str = "
import resource, socket, ssl, sys
port, count, words = int(sys.argv[1]), int(sys.argv[2]), bytes.fromhex(sys.argv[3])
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
crowd = [context.wrap_socket(socket.create_connection(('127.0.0.1', port), 60)) for _ in range(count)]
for stranger in crowd * bool(words):
    stranger.sendall(words)
print('ready', flush=True)
for stranger in crowd:
    while heard := stranger.recv(4096):
        print(heard.hex(), end='')
";

/// Runs `meanwhile` while strangers are connected, and gives what they were sent.
fn with_strangers(ends: &Ends, count: usize, words: &str, meanwhile: impl FnOnce()) -> String {
    let arguments = [ends.bridge.address.port().to_string(), count.to_string(), words.into()];
    let mut python = Command::new("python3");
    python.args(["-c", STRANGERS]).args(arguments).stdout(Stdio::piped());
    let mut strangers = Process(python.spawn().unwrap());
    let (mut said, mut heard) = (BufReader::new(strangers.0.stdout.take().unwrap()), String::new());
    said.read_line(&mut heard).unwrap();
    assert_eq!(std::mem::take(&mut heard), "ready\n");
    meanwhile();
    said.read_to_string(&mut heard).unwrap();
    assert!(strangers.0.wait().unwrap().success());
    heard
}

#[test]
fn the_bridge_keeps_its_key_and_its_secret_and_the_client_needs_both() {
    let mut ends = Ends::brisk("");
    let (address, arguments) = (ends.bridge.address, ends.bridge.arguments.clone());
    let line = format!("Bridge mockingbird {address} {}", arguments.replace(';', " "));
    assert_eq!(ends.sandbox.text("bridge/mockingbird-bridge-line.txt").trim(), line);
    for file in [".pem", "-secret", "-line.txt"] {
        let file = fs::metadata(ends.sandbox.path(&format!("bridge/mockingbird-bridge{file}")));
        assert_eq!(file.unwrap().permissions().mode() & 0o077, 0);
    }

    let [pin, secret, authorities] = arguments.split(';').collect::<Vec<_>>()[..] else { panic!() };
    ends.assert_refuses(pin, "no secret=, so it is from an older release");
    ends.assert_refuses(&format!("pin={:064};{secret};{authorities}", 0), "not the one");
    ends.assert_refuses(&format!("{pin};secret={:032};{authorities}", 0), "secret is wrong");
    assert_unvisited(&ends.or_port);

    ends.restart_bridge(OWN_BUNDLE);
    assert_eq!(ends.bridge.arguments, arguments);
    // The pin starts in SOCKS's user name and ends in its password.
    assert!(ends.client.connect(ends.bridge.address, &format!("x={:0220};{arguments}", 0)).is_ok());

    fs::remove_file(ends.sandbox.path("bridge/mockingbird-bridge-secret")).unwrap();
    ends.restart_bridge(OWN_BUNDLE);
    assert!(ends.bridge.arguments.contains(pin) && !ends.bridge.arguments.contains(secret));
}

#[test]
fn silent_strangers_lock_nobody_out_get_nothing_and_reach_no_tor() {
    let ends = Ends::brisk("");
    let heard = with_strangers(&ends, 1_024, "", || assert_carries(ends.connect().each_ref()));
    assert_eq!(heard, "");
    assert_unvisited(&ends.or_port);
    assert_eq!(ends.status("bridge")["refused"]["secret"], 1_024);
}

#[test]
fn a_client_of_version_1_is_told_the_version_and_gets_no_frame() {
    let ends = Ends::brisk("");
    // It orders 64 slots at the fastest rate.
    let order = format!("{:0<1144}", format!("01{:022}01{:08}{:08x}{}", 0, 0, 100, "ff".repeat(8)));
    assert_eq!(with_strangers(&ends, 1, &order.repeat(3), || {}), format!("{:0<1144}", "02"));
    assert_unvisited(&ends.or_port);
    assert_eq!(ends.status("bridge")["refused"]["version"], 1);
}

#[test]
fn a_link_past_a_cap_is_turned_away_with_the_reason_and_counted() {
    for (options, cause, counter) in [
        ("--links-per-address 2", "no more links from this address", "address"),
        ("--total-rate 0.25", "the bridge is full", "full"),
    ] {
        let ends = Ends::brisk(&format!("{options} --metrics 127.0.0.1:0 --heartbeat 1"));
        let links = [ends.connect(), ends.connect()];
        ends.assert_refuses(&ends.bridge.arguments, cause);
        assert_unvisited(&ends.or_port);
        links.iter().for_each(|tors| assert_carries(tors.each_ref()));

        ends.await_saying("bridge", "Heartbeat: Links: 2. So far 0.0 kB real and ");
        ends.await_saying("bridge", &format!("{counter} 1"));
        let log = ends.sandbox.text("bridge.out");
        let url = log.split([' ', '"']).find(|word| word.starts_with("http://")).unwrap();
        let metrics = ends.sandbox.shell(&format!("curl -sSf {url}"));
        let refused = format!("refused_total{{cause=\"{counter}\"}} 1");
        for sample in ["links 2", "real_bytes_total 16", "quota_bytes 500000000000", &refused] {
            assert_says(&metrics, &format!("\nmockingbird_bridge_{sample}\n"));
        }
        assert!(!metrics.contains("dummy_bytes_total 0"));
    }
}

#[test]
fn a_client_decides_on_a_rate_within_its_cap_and_busy_links_share_the_total() {
    let ends = Ends::brisk("--link-rate 4.76 --total-rate 4.76");
    let ceiling = || ends.status("client")["ceiling"][1].as_u64().unwrap();
    let (first, bytes) = (ends.connect(), noise(1_500_000));
    assert_carries(first.each_ref());
    assert!((960..=1_000).contains(&ceiling()));

    // The pace has 1,625 slots a second in, and a bridge closes a link that overdraws.
    let links = [first, ends.connect()];
    std::thread::scope(|scope| {
        for [mut client, mut bridge] in links.iter().map(|tors| tors.each_ref()) {
            let (bytes, mut read) = (&bytes, vec![0; bytes.len()]);
            scope.spawn(move || bridge.write_all(bytes).unwrap());
            scope.spawn(move || assert!(client.read_exact(&mut read).is_ok() && read == *bytes));
        }
        eventually("each has half", || ceiling() <= 500);
    });
}

#[test]
fn a_spent_quota_closes_links_outlives_a_restart_and_ends_with_its_month() {
    let options = format!("{OWN_BUNDLE} --monthly-quota 0.0005");
    let mut ends = Ends::brisk("--monthly-quota 0.0005");
    let [client, _bridge] = ends.connect();
    // Dummies alone spend it.
    ends.sandbox.run("announce --control client/mockingbird.sock -- sleep 1");
    assert!(read_all(&client).is_empty());
    ends.restart_bridge(&options);
    ends.assert_refuses(&ends.bridge.arguments, "this month's quota");
    ends.await_saying("bridge", "--monthly-quota is spent");
    let used = ends.status("bridge")["quota_used"].as_u64().unwrap();
    assert!((500_000..800_000).contains(&used), "{used}");

    ends.sandbox.write("bridge/mockingbird-bridge-quota", format!("2020-01 {used}\n"));
    ends.restart_bridge(&options);
    assert_carries(ends.connect().each_ref());
}

/// What a bridge's tor logs until it says `awaited`, with these words after the program's path.
/// It runs with no network but loopback.
fn tors_log(sandbox: &Sandbox, words: &str, awaited: &str) -> String {
    let torrc = format!(
        "DataDirectory data\nSocksPort 0\nBridgeRelay 1\nORPort 127.0.0.1:5003\nExtORPort auto\n\
         PublishServerDescriptor 0\nServerTransportPlugin mockingbird exec {PROGRAM} {words}\n"
    );
    sandbox.write("torrc", torrc);
    let script = "ip link set lo up && exec tor --defaults-torrc /dev/null -f torrc > log";
    sandbox.write("log", "");
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "--pid", "--kill-child", "sh", "-c", script]);
    command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin:/sbin");
    let _tor = Process(command.current_dir(sandbox.path("")).spawn().unwrap());
    eventually(&format!("tor logs {awaited:?}"), || sandbox.text("log").contains(awaited));
    sandbox.text("log")
}

#[test]
fn tors_log_explains_a_mistake_in_the_torrc() {
    for (words, cause) in [
        ("transport managed", "unexpected argument 'managed'"),
        ("", "`transport` must follow the program's path"),
        ("transport --total-rate fast", "give a number of Mbit/s"),
    ] {
        assert_says(tors_log(&Sandbox::new(), words, cause), "TransportPlugin line has a mistake");
    }
}

#[test]
fn the_line_has_tors_fingerprint_from_the_first_start() {
    let sandbox = Sandbox::new();
    let log = tors_log(&sandbox, "transport", "Clients need this line");
    let line = sandbox.text("data/pt_state/mockingbird-bridge-line.txt");
    assert_eq!(line.split(' ').nth(3), sandbox.text("data/fingerprint").split_whitespace().nth(1));
    assert_says(log, line.trim());
}

#[test]
fn the_package_adds_its_apparmor_rule_once_and_removes_nothing_else() {
    let (sandbox, file) = (Sandbox::new(), "etc/apparmor.d/local/system_tor");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../debian/tor-apparmor");
    let after = |action| sandbox.shell(&format!("DPKG_ROOT=$PWD '{script}' {action}; cat {file}"));
    let rule = after("allow");
    assert!(rule.starts_with("/usr/bin/mockingbird mrix,") && after("allow") == rule);
    sandbox.write(file, "/srv/onion/** r,");
    assert_eq!(after("allow"), format!("/srv/onion/** r,\n{rule}"));
    assert_eq!(after("forbid"), "/srv/onion/** r,\n");
}
