//! The transport's processes, as tor and an announcer meet them.

use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddrV4, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use mockingbird_schema::{Draft, Micros, Pace, Validity};
use mockingbird_transport::FRAME_BYTES;

use crate::support::authority::{ALICE, SMALL, START};
use crate::support::ends::{Ends, Managed, accept, listen, managed, noise, read_all};
use crate::support::sandbox::{PROGRAM, Process, Sandbox};
use crate::support::{DAY, assert_says, eventually};

const OPTIONS: &str = "--trust trust.toml --bundle bundle";
const CONTROL: &str = "client/mockingbird.sock";

/// A pace that stops and speeds up as soon as a client allows.
fn brisk() -> Draft {
    let mut draft = SMALL.clone();
    let pace = draft.manifest.flocks[0].pace.as_mut().unwrap();
    *pace = Pace {
        rates: vec![400, 10_000],
        usual: 0,
        stretches: [vec![Micros::from_millis(500); 10], vec![Pace::ALWAYS_SPARSE]].concat(),
        contour: Vec::new(),
        shortest_incoming_run: 1,
        longest_incoming_run: 2,
        grid: Micros::from_millis(250),
        idle: Micros::from_millis(250),
        flood: 1_000,
        ..pace.clone()
    };
    draft
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("trust.toml", ALICE.trust().to_string());
    sandbox.write("bundle", ALICE.sign(&brisk()));
    sandbox
}

#[track_caller]
fn await_saying(sandbox: &Sandbox, end: &str, text: &str) {
    let out = format!("{end}.out");
    eventually(&format!("the {end} says {text:?}"), || sandbox.text(&out).contains(text));
}

#[track_caller]
fn assert_carries([mut client, mut bridge]: [&TcpStream; 2]) {
    let mut word = [0; 4];
    client.write_all(b"ping").unwrap();
    bridge.read_exact(&mut word).unwrap();
    bridge.write_all(&word).unwrap();
    client.read_exact(&mut word).unwrap();
    assert_eq!(&word, b"ping");
}

/// Relays one connection, and keeps what went up and what came down.
struct Tap {
    address: SocketAddrV4,
    seen: Arc<[Mutex<Vec<u8>>; 2]>,
    relay: thread::JoinHandle<()>,
}

impl Tap {
    fn to(bridge: SocketAddrV4) -> Self {
        let ((listener, address), seen) = (listen(), Arc::<[Mutex<Vec<u8>>; 2]>::default());
        let kept = seen.clone();
        let copy = |mut from: &TcpStream, mut to: &TcpStream, kept: &Mutex<Vec<u8>>| {
            let mut bytes = [0; 1 << 14];
            while let Ok(count @ 1..) = from.read(&mut bytes) {
                kept.lock().unwrap().extend(&bytes[..count]);
                let _ = to.write_all(&bytes[..count]);
            }
            let _ = to.shutdown(Shutdown::Write);
        };
        let relay = thread::spawn(move || {
            let (client, bridge) = (accept(&listener), TcpStream::connect(bridge).unwrap());
            thread::scope(|scope| {
                scope.spawn(|| copy(&client, &bridge, &kept[0]));
                copy(&bridge, &client, &kept[1]);
            });
        });
        Self { address, seen, relay }
    }

    fn total(&self) -> usize {
        self.seen.iter().map(|bytes| bytes.lock().unwrap().len()).sum()
    }

    /// Waits for a pause longer than any within a visit, and gives the bytes so far.
    fn await_silence(&self) -> usize {
        let mut last = (self.total(), Instant::now());
        eventually("the link is silent", || {
            last = if self.total() == last.0 { last } else { (self.total(), Instant::now()) };
            last.1.elapsed() > Duration::from_secs(2)
        });
        last.0
    }

    fn await_frames(&self, count: usize) {
        let goal = self.total() + count * FRAME_BYTES;
        eventually("frames flow", || self.total() > goal);
    }
}

#[test]
fn more_than_a_window_crosses_each_way_in_records_of_one_size() {
    let ends = Ends::start(sandbox(), OPTIONS);
    let tap = Tap::to(ends.bridge.address);
    let [client, bridge] = ends.connect_by(tap.address);
    let (upload, download) = (noise(6_500_001), noise(7_000_003));
    thread::scope(|scope| {
        for (mut from, to, bytes) in [(&client, &bridge, &upload), (&bridge, &client, &download)] {
            scope.spawn(move || from.write_all(bytes).and(from.shutdown(Shutdown::Write)).unwrap());
            scope.spawn(move || assert!(read_all(to) == *bytes));
        }
    });
    tap.relay.join().unwrap();
    for bytes in tap.seen.iter() {
        let (bytes, mut lengths) = (bytes.lock().unwrap(), Vec::new());
        let mut rest = &bytes[..];
        while let [_, _, _, high, low, body @ ..] = rest {
            lengths.push(usize::from(u16::from_be_bytes([*high, *low])));
            rest = &body[lengths[lengths.len() - 1]..];
        }
        // Three records of the handshake, then frames with their type and tag, and no goodbye.
        assert!(
            lengths.len() > 11_000 && lengths[3..].iter().all(|&length| length == FRAME_BYTES + 17)
        );
    }
    assert!(!ends.sandbox.text("client.out").contains("warning"));
}

#[test]
fn an_idle_link_sends_nothing_until_a_visit_is_announced_or_bytes_come() {
    let ends = Ends::start(sandbox(), OPTIONS);
    let tap = Tap::to(ends.bridge.address);
    let [client, bridge] = ends.connect_by(tap.address);
    tap.await_silence();

    let announce = format!("announce site1.example --control {CONTROL} -- cat");
    let mut visit = Process(ends.sandbox.command(&announce).stdin(Stdio::piped()).spawn().unwrap());
    // Five stretches, where the idle rule would allow one.
    tap.await_frames(1_000);
    drop(visit.0.stdin.take());
    assert!(visit.0.wait().unwrap().success());
    tap.await_silence();

    let host = format!("browser-host --control {CONTROL}");
    let mut host = Process(ends.sandbox.command(&host).stdin(Stdio::piped()).spawn().unwrap());
    let mut tell = |json: &str| {
        let message = [&(json.len() as u32).to_ne_bytes(), json.as_bytes()].concat();
        host.0.stdin.as_mut().unwrap().write_all(&message).unwrap();
    };
    tell(r#"{"event": "visit", "id": "1", "site": "site1.example"}"#);
    tell(r#"{"event": "download", "id": "2"}"#);
    tell(r#"{"event": "end", "id": "1"}"#);
    tap.await_frames(600);
    tell(r#"{"event": "end", "id": "2"}"#);
    tap.await_silence();

    assert_carries([&bridge, &client]);
    for end in ["client.out", "bridge.out"] {
        assert!(!ends.sandbox.text(end).contains(".example"));
    }
}

#[test]
fn the_control_socket_is_its_owners_and_answers_bad_requests_without_repeating_them() {
    let sandbox = sandbox();
    // What a killed transport leaves is in the next one's way.
    drop(Managed::client(&sandbox, "", OPTIONS));
    let _client = Managed::client(&sandbox, "", OPTIONS);
    assert_eq!(fs::metadata(sandbox.path(CONTROL)).unwrap().permissions().mode() & 0o777, 0o600);
    let mut control = BufReader::new(UnixStream::connect(sandbox.path(CONTROL)).unwrap());
    for (request, expected) in [
        (&b"end\n"[..], "ok"),
        (b"visit https://secret.example/page\r\n", "ok"),
        (b"download secret.example\n", "ok"),
        (b"visit\n", "ok"),
        (b"visit secret example\n", "error not a host name"),
        (b"secret.example\n", "error a request is"),
        (b"visit secret\xff\n", "error invalid utf-8"),
        (&[b'a'; 8192], "error a request has at most"),
    ] {
        let mut answer = String::new();
        control.get_mut().write_all(request).unwrap();
        control.read_line(&mut answer).unwrap();
        assert!(answer.starts_with(expected) && !answer.contains("secret"), "{answer}");
    }
    let second = managed(&sandbox, "client", "CLIENT_TRANSPORTS=mockingbird", OPTIONS).output();
    assert_says(
        String::from_utf8(second.unwrap().stdout).unwrap(),
        "ERROR mockingbird the control",
    );

    let mut failing = sandbox.command(&format!("announce --control {CONTROL} -- sh -c"));
    assert_eq!(failing.arg("exit 7").status().unwrap().code(), Some(7));
}

#[test]
fn an_announcer_that_finds_no_transport_runs_nothing() {
    let sandbox = Sandbox::new();
    for command in ["announce --control none -- touch ran", "browse --control none --profile ran"] {
        let output = sandbox.command(command).output().unwrap();
        assert_says(String::from_utf8(output.stderr).unwrap(), "control socket none");
        assert!(!output.status.success() && !sandbox.path("ran").exists());
    }
}

#[test]
fn each_failure_to_start_gets_the_specs_message() {
    let (sandbox, (_listener, taken)) = (sandbox(), listen());
    let (client, bridge) = ("CLIENT_TRANSPORTS=mockingbird", "SERVER_TRANSPORTS=mockingbird");
    for (variables, expected) in [
        ("MANAGED_TRANSPORT_VER=2,1a".into(), "VERSION-ERROR no-version\n"),
        (String::new(), "VERSION 1\nENV-ERROR set one of"),
        ("CLIENT_TRANSPORTS=obfs4".into(), "VERSION 1\nCMETHODS DONE\n"),
        (format!("{client} STATE_LOCATION="), "VERSION 1\nENV-ERROR TOR_PT_STATE_LOCATION is not"),
        (format!("{client} PROXY=http://127.0.0.1:1"), "VERSION 1\nPROXY-ERROR "),
        (
            client.into(),
            "VERSION 1\nCMETHOD-ERROR mockingbird a client needs --trust FILE\nCMETHODS",
        ),
        (bridge.into(), "VERSION 1\nENV-ERROR TOR_PT_ORPORT is not set\n"),
        (
            format!("{bridge} EXTENDED_SERVER_PORT={taken}"),
            "VERSION 1\nENV-ERROR TOR_PT_AUTH_COOKIE",
        ),
        (
            format!("{bridge} ORPORT={taken} SERVER_BINDADDR=mockingbird-{taken}"),
            "VERSION 1\nSMETHOD-ERROR mockingbird 127.0.0.1:",
        ),
    ] {
        let output = managed(&sandbox, "state", &variables, "").output().unwrap();
        let said = String::from_utf8(output.stdout).unwrap();
        let (logged, said): (Vec<_>, Vec<_>) =
            said.split_inclusive('\n').partition(|line| line.starts_with("LOG "));
        assert_eq!(logged.len(), usize::from(expected.contains("ENV-ERROR")));
        let said = said.concat();
        assert!(
            said.starts_with(expected) && output.status.code() == Some(1),
            "{variables}: {said}"
        );
    }
    sandbox.fails("transport", "tor did not start this");
}

#[test]
fn a_closed_stdin_ends_it_only_if_tor_said_so() {
    let mut ends = Ends::start(sandbox(), OPTIONS);
    drop(ends.client.process.0.stdin.take());
    assert!(ends.client.process.0.wait().unwrap().success());
    assert!(!ends.sandbox.path(CONTROL).exists());

    ends.client = Managed::client(&ends.sandbox, "EXIT_ON_STDIN_CLOSE=0", OPTIONS);
    drop(ends.client.process.0.stdin.take());
    assert_carries(ends.connect().each_ref());
    assert!(ends.client.process.terminate().success());
}

#[test]
fn the_bridge_keeps_its_key_and_the_client_takes_no_other() {
    let ends = Ends::start(sandbox(), OPTIONS);
    let Managed { address, arguments, .. } = &ends.bridge;
    let line = format!("Bridge mockingbird {address} {arguments}");
    assert_eq!(ends.sandbox.text("bridge/mockingbird-bridge-line.txt").trim(), line);
    await_saying(&ends.sandbox, "bridge", &line);
    let key = fs::metadata(ends.sandbox.path("bridge/mockingbird-bridge.pem")).unwrap();
    assert_eq!(key.permissions().mode() & 0o077, 0);

    for (wrong, cause) in [("x=1".into(), "has no pin"), (format!("pin={:064}", 0), "not the one")]
    {
        assert_eq!(ends.client.connect(*address, &wrong).err(), Some(1));
        await_saying(&ends.sandbox, "client", cause);
    }
    // The pin starts in SOCKS's user name and ends in its password.
    assert!(ends.client.connect(*address, &format!("x={:0220};{arguments}", 0)).is_ok());
    let again = Managed::bridge(&ends.sandbox, &format!("ORPORT={address}"));
    assert_eq!(again.arguments, *arguments);
}

#[test]
fn with_no_usable_bundle_nothing_reaches_the_bridge_until_one_is_given() {
    let sandbox = sandbox();
    let (good, mut expired) = (sandbox.read("bundle"), brisk());
    let long_ago = mockingbird_schema::UnixTime(START.0 - (80 * DAY).as_secs());
    expired.manifest.validity =
        Validity { valid_after: long_ago, fresh_until: long_ago, valid_until: long_ago + DAY };
    (expired.manifest.collected.oldest, expired.manifest.collected.newest) = (long_ago, long_ago);
    sandbox.write("bundle", ALICE.sign(&expired));
    let ends = Ends::start(sandbox, OPTIONS);
    let (unvisited, address) = listen();
    assert_eq!(ends.client.connect(address, &ends.bridge.arguments).err(), Some(1));
    await_saying(&ends.sandbox, "client", "Refused a connection: no usable bundle");
    assert_says(ends.sandbox.text("client.out"), "expired");
    unvisited.set_nonblocking(true).unwrap();
    assert_eq!(unvisited.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    let refused = ends.sandbox.command(&format!("announce --control {CONTROL} -- true")).output();
    assert_says(String::from_utf8(refused.unwrap().stderr).unwrap(), "no usable bundle");

    ends.sandbox.write("bundle", good);
    assert_carries(ends.connect().each_ref());
}

#[test]
fn a_running_client_takes_a_bundle_that_another_process_has_cached() {
    let sandbox = sandbox();
    let (bundle, trust) = (sandbox.read("bundle"), ALICE.trust());
    let ends = Ends::start(sandbox, "--trust trust.toml");
    await_saying(&ends.sandbox, "client", "Traffic will be refused");
    let cache = ends.sandbox.path(CONTROL).with_file_name("mockingbird-cache");
    mockingbird_client::Directory::open(trust, cache).unwrap().install(&bundle).unwrap();
    assert_carries(ends.connect().each_ref());
}

#[test]
fn the_first_bundle_comes_without_tor_only_if_the_user_allows_it() {
    let (sandbox, (_tor, socks)) = (Sandbox::published(), listen());
    let server = sandbox.start("serve dir");
    let options = format!("--trust dir/trust.toml --mirror {} --socks {socks}", server.url);
    let mut ends = Ends::start(sandbox, &options);
    assert!(ends.client.connect(ends.bridge.address, &ends.bridge.arguments).is_err());
    ends.client.process.terminate();

    ends.client = Managed::client(&ends.sandbox, "", &format!("{options} --fetch-directly"));
    assert_carries(ends.connect().each_ref());
    await_saying(&ends.sandbox, "client", "epoch 1 without Tor");
    ends.client.process.terminate();

    // From then on the cache has it.
    ends.client = Managed::client(&ends.sandbox, "", "--trust dir/trust.toml");
    assert_carries(ends.connect().each_ref());
}

#[test]
fn an_upstream_proxy_gets_the_connection() {
    let (sandbox, (proxy, address), (_, bridge)) = (sandbox(), listen(), listen());
    let client = Managed::client(&sandbox, &format!("PROXY=socks5://{address}"), OPTIONS);
    assert_says(sandbox.text("client.out"), "VERSION 1\nPROXY DONE\nCMETHOD ");
    thread::scope(|scope| {
        scope.spawn(|| assert!(client.connect(bridge, &format!("pin={:064}", 0)).is_err()));
        let (mut socket, mut request) = (accept(&proxy), [0; 13]);
        socket.write_all(&[5, 0]).and(socket.read_exact(&mut request)).unwrap();
        assert_eq!(request[7..], [&[127, 0, 0, 1][..], &bridge.port().to_be_bytes()].concat());
    });
}

#[test]
fn an_extended_or_port_that_does_not_know_the_cookie_gets_nothing() {
    let (sandbox, (or_port, address)) = (sandbox(), listen());
    sandbox.write("cookie", [&b"! Extended ORPort Auth Cookie !\n"[..], &[7; 32]].concat());
    let variables = format!("EXTENDED_SERVER_PORT={address} AUTH_COOKIE_FILE=cookie");
    let (bridge, client) =
        (Managed::bridge(&sandbox, &variables), Managed::client(&sandbox, "", OPTIONS));
    let user = client.connect(bridge.address, &bridge.arguments).unwrap();
    let mut impostor = accept(&or_port);
    impostor.write_all(&[&[9, 1, 0][..], &[0; 64]].concat()).unwrap();
    // The choice of SAFE_COOKIE and a nonce, and no proof after them.
    assert_eq!(read_all(&impostor).len(), 33);
    assert!(read_all(&user).is_empty());
    await_saying(&sandbox, "bridge", "it does not know the cookie");
}

#[test]
fn killing_either_end_closes_the_other() {
    for victim in 0..2 {
        let mut ends = Ends::start(sandbox(), OPTIONS);
        let tors = ends.connect();
        assert_carries(tors.each_ref());
        [&mut ends.client, &mut ends.bridge][victim].process.0.kill().unwrap();
        assert!(read_all(&tors[1 - victim]).is_empty());
    }
}

#[test]
fn a_reader_that_stalls_or_leaves_ends_the_stream_and_the_bridge_serves_on() {
    let ends = Ends::start(sandbox(), OPTIONS);
    for stalls in [false, true] {
        let [client, mut bridge] = ends.connect();
        let _kept_open = stalls.then_some(client);
        let ended = io::copy(&mut io::repeat(1).take(64 << 20), &mut bridge).unwrap_err();
        assert!(
            matches!(ended.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe),
            "{ended}"
        );
    }
    await_saying(&ends.sandbox, "client", "tor has read nothing for 15 s");
    assert_carries(ends.connect().each_ref());
}

#[test]
fn chromium_loads_a_page_and_the_bundle_refreshes_through_a_private_tor_network() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/tor/try.sh");
    let printed = Sandbox::new().shell(&format!("MOCKINGBIRD='{PROGRAM}' '{script}' --short"));
    assert_says(&printed, "Chromium loaded site 1");
    assert_says(&printed, "a megabyte intact");
    assert_says(&printed, "refreshed to epoch 2");
}
