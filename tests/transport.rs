//! The transport's processes, as tor and a user meet them.

use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddrV4, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use mockingbird_client::link::LARGEST_SEGMENT;
use mockingbird_transport::Controller;

use crate::support::ends::{
    Ends, Managed, OWN_BUNDLE, accept, assert_carries, await_saying, brisk, listen, managed, noise,
    read_all, with_bundle,
};
use crate::support::sandbox::{PROGRAM, Sandbox};
use crate::support::{assert_says, eventually};

const CONTROL: &str = "client/mockingbird.sock";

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
}

#[test]
fn more_than_a_window_crosses_each_way_in_records_that_fill_packets() {
    let ends = Ends::start(with_bundle(&brisk()), "", OWN_BUNDLE);
    let tap = Tap::to(ends.bridge.address);
    let [client, bridge] = ends.connect_by(tap.address);
    let (upload, download) = (noise(2_200_001), noise(5_000_003));
    thread::scope(|scope| {
        for (mut from, to, bytes) in [(&client, &bridge, &upload), (&bridge, &client, &download)] {
            scope.spawn(move || from.write_all(bytes).and(from.shutdown(Shutdown::Write)).unwrap());
            scope.spawn(move || assert!(read_all(to) == *bytes));
        }
    });
    tap.relay.join().unwrap();
    // Each record's size, after those of the handshake and the greeting. There is no goodbye.
    let [outgoing, incoming] = [0, 1].map(|side| {
        let (bytes, mut sizes) = (tap.seen[side].lock().unwrap(), Vec::new());
        let mut rest = &bytes[..];
        while let [_, _, _, high, low, ..] = *rest {
            sizes.push(5 + usize::from(u16::from_be_bytes([high, low])));
            rest = &rest[sizes[sizes.len() - 1]..];
        }
        sizes.split_off(4)
    });
    assert!(outgoing.len() > 4_000 && outgoing.iter().all(|&size| size == 595));
    let full = incoming.iter().filter(|&&size| size == LARGEST_SEGMENT).count();
    assert!(incoming.iter().all(|&size| size <= LARGEST_SEGMENT) && full > incoming.len() * 9 / 10);
    assert!(!ends.sandbox.text("client.out").contains("warning"));

    let on_the_wire: usize = outgoing.iter().chain(&incoming).sum();
    for end in ["client", "bridge"] {
        eventually("the link is gone", || ends.status(end)["links"] == 0);
        let status = ends.status(end);
        assert_eq!(status["real_bytes"], upload.len() + download.len());
        assert_eq!(status["wire_bytes"], on_the_wire);
    }
}

#[test]
fn an_idle_link_sends_nothing_until_a_visit_is_announced_or_bytes_come() {
    let ends = Ends::brisk("");
    let tap = Tap::to(ends.bridge.address);
    let [client, bridge] = ends.connect_by(tap.address);
    let await_state = |state| eventually(state, || ends.status("client")["state"] == state);
    // Gives the bytes so far, once none have come for over twice the thinnest murmur's beat.
    let await_silence = || {
        await_state("stopped");
        let mut seen = 0;
        eventually("the link is silent", || {
            thread::sleep(Duration::from_secs(1));
            std::mem::replace(&mut seen, tap.total()) == seen
        });
        seen
    };
    let idle = await_silence();
    thread::sleep(Duration::from_secs(2));
    assert_eq!(tap.total(), idle);

    let mut visit = Controller::connect(&ends.sandbox.path(CONTROL)).unwrap();
    visit.begin_visit().unwrap();
    eventually("a surge goes by", || tap.total() > idle + 500_000);
    visit.end_visit().unwrap();
    let after_visit = await_silence();
    assert_eq!(ends.status("client")["real_bytes"], 0);

    assert_carries([&bridge, &client]);
    assert!((1_000..100_000).contains(&(await_silence() - after_visit)), "a stray cell surged");
}

#[test]
fn the_status_and_the_log_say_whether_the_link_is_molded() {
    let ends = Ends::start(with_bundle(&brisk()), OWN_BUNDLE, "--level fast --heartbeat 1");
    let status = || ends.sandbox.run(&format!("status --control {CONTROL}"));
    assert_says(status(), "No link is up. So far 0.0 kB real");
    ends.assert_refuses("x=1", "no pin=");
    assert_says(status(), "No link is up: the Bridge line is unusable");

    let tors = ends.connect();
    assert_carries(tors.each_ref());
    let expires = brisk().manifest.validity.valid_until;
    for text in ["The link is up and molded: ", "at level fast", &format!("valid until {expires}")]
    {
        assert_says(status(), text);
        ends.await_saying("client", text);
    }
    let json = ends.status("client");
    assert!(json["molded"] == true && json["real_bytes"] == 8 && json["problem"].is_null());
    assert_eq!(json["bundle"]["expires"], expires.0);

    fs::create_dir(ends.sandbox.path(".tor")).unwrap();
    std::os::unix::fs::symlink("../client", ends.sandbox.path(".tor/pt_state")).unwrap();
    assert_says(ends.sandbox.shell("HOME=$PWD mockingbird status"), "The link is up");
}

#[test]
fn the_control_socket_is_its_owners_and_answers_bad_requests_without_repeating_them() {
    let sandbox = Sandbox::new();
    // What a killed transport leaves is in the next one's way.
    drop(Managed::client(&sandbox, "", ""));
    let _client = Managed::client(&sandbox, "", "");
    assert_eq!(fs::metadata(sandbox.path(CONTROL)).unwrap().permissions().mode() & 0o777, 0o600);
    let mut control = BufReader::new(UnixStream::connect(sandbox.path(CONTROL)).unwrap());
    for (request, expected) in [
        (&b"end\n"[..], "ok"),
        (b"visit\r\n", "ok"),
        (b"visit\n", "ok"),
        (b"status\n", r#"{"role":"client""#),
        (b"visit secret.example\n", "error a request is"),
        (b"download secret\xff\n", "error a request is"),
        (&[b'a'; 8192], "error a request has at most"),
    ] {
        let mut answer = String::new();
        control.get_mut().write_all(request).unwrap();
        control.read_line(&mut answer).unwrap();
        assert!(answer.starts_with(expected) && !answer.contains("secret"), "{answer}");
    }
    let second = managed(&sandbox, "client", "CLIENT_TRANSPORTS=mockingbird", "").output();
    assert_says(
        String::from_utf8(second.unwrap().stdout).unwrap(),
        "ERROR mockingbird the control",
    );

    let mut failing = sandbox.command(&format!("announce --control {CONTROL} -- sh -c"));
    assert_eq!(failing.arg("exit 7").status().unwrap().code(), Some(7));
}

#[test]
fn with_no_transport_there_is_no_status_and_no_announced_command() {
    let sandbox = Sandbox::new();
    for command in ["announce --control none -- touch ran", "status --control none"] {
        let output = sandbox.command(command).output().unwrap();
        assert_says(String::from_utf8(output.stderr).unwrap(), "control socket none");
        assert!(!output.status.success() && !sandbox.path("ran").exists());
    }
}

#[test]
fn each_failure_to_start_gets_the_specs_message() {
    let (sandbox, (_listener, taken)) = (Sandbox::new(), listen());
    let (client, bridge) = ("CLIENT_TRANSPORTS=mockingbird", "SERVER_TRANSPORTS=mockingbird");
    for (variables, expected) in [
        ("MANAGED_TRANSPORT_VER=2,1a".into(), "VERSION-ERROR no-version\n"),
        (String::new(), "VERSION 1\nENV-ERROR set one of"),
        ("CLIENT_TRANSPORTS=obfs4".into(), "VERSION 1\nCMETHODS DONE\n"),
        (format!("{client} STATE_LOCATION="), "VERSION 1\nENV-ERROR TOR_PT_STATE_LOCATION is not"),
        (format!("{client} PROXY=http://127.0.0.1:1"), "VERSION 1\nPROXY-ERROR "),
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
fn a_mistake_in_the_options_is_a_failure_to_start_at_either_end() {
    let sandbox = Sandbox::new();
    for (end, options, cause) in [
        ("CLIENT", "managed", "unexpected argument 'managed'"),
        ("CLIENT", "--level quick", "invalid value 'quick'"),
        ("CLIENT", "--mirror https://mirror.example", "--trust <FILE>"),
        ("CLIENT", "--trust none", "trust file none"),
        ("CLIENT", "--link-rate 5", "a bridge's options"),
        ("SERVER", "--link-rat 5", "unexpected argument '--link-rat'"),
        ("SERVER", "--total-rate NaN", "give a number of Mbit/s"),
        ("SERVER", "--monthly-quota 0", "give a number of GB"),
        ("SERVER", "--level fast", "each client chooses"),
        ("SERVER", "--bundle bundle", "needs --trust"),
    ] {
        let variables = format!("{end}_TRANSPORTS=mockingbird");
        let output = managed(&sandbox, "state", &variables, options).output().unwrap();
        let said = String::from_utf8(output.stdout).unwrap();
        let [version, error, done] = said.lines().collect::<Vec<_>>()[..] else { panic!("{said}") };
        assert_eq!([version, done], ["VERSION 1", &format!("{}METHODS DONE", &end[..1])]);
        assert!(error.contains("METHOD-ERROR mockingbird ") && error.contains(cause), "{error}");
        assert!(!output.status.success());
    }
}

#[test]
fn a_closed_stdin_ends_it_only_if_tor_said_so() {
    let mut ends = Ends::brisk("");
    drop(ends.client.process.0.stdin.take());
    assert!(ends.client.process.0.wait().unwrap().success());
    assert!(!ends.sandbox.path(CONTROL).exists());

    ends.client = Managed::client(&ends.sandbox, "EXIT_ON_STDIN_CLOSE=0", "");
    drop(ends.client.process.0.stdin.take());
    assert_carries(ends.connect().each_ref());
    assert!(ends.client.process.terminate().success());
}

#[test]
fn an_upstream_proxy_gets_the_connection() {
    let (sandbox, (proxy, address), (_, bridge)) = (with_bundle(&brisk()), listen(), listen());
    let client = Managed::client(&sandbox, &format!("PROXY=socks5://{address}"), OWN_BUNDLE);
    assert_says(sandbox.text("client.out"), "VERSION 1\nPROXY DONE\nCMETHOD ");
    thread::scope(|scope| {
        scope.spawn(|| {
            assert!(client.connect(bridge, &format!("pin={0:064};secret={0:032}", 0)).is_err())
        });
        let (mut socket, mut request) = (accept(&proxy), [0; 13]);
        socket.write_all(&[5, 0]).and(socket.read_exact(&mut request)).unwrap();
        assert_eq!(request[7..], [&[127, 0, 0, 1][..], &bridge.port().to_be_bytes()].concat());
    });
}

#[test]
fn an_extended_or_port_that_does_not_know_the_cookie_gets_nothing() {
    let (sandbox, (or_port, address)) = (with_bundle(&brisk()), listen());
    sandbox.write("cookie", [&b"! Extended ORPort Auth Cookie !\n"[..], &[7; 32]].concat());
    let variables = format!("EXTENDED_SERVER_PORT={address} AUTH_COOKIE_FILE=cookie");
    let (bridge, client) =
        (Managed::bridge(&sandbox, &variables, OWN_BUNDLE), Managed::client(&sandbox, "", ""));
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
        let mut ends = Ends::brisk("");
        let tors = ends.connect();
        assert_carries(tors.each_ref());
        [&mut ends.client, &mut ends.bridge][victim].process.0.kill().unwrap();
        assert!(read_all(&tors[1 - victim]).is_empty());
    }
}

#[test]
fn a_reader_that_leaves_ends_the_stream_and_the_bridge_serves_on() {
    let ends = Ends::brisk("");
    let [_, mut bridge] = ends.connect();
    let ended = io::copy(&mut io::repeat(1).take(64 << 20), &mut bridge).unwrap_err();
    assert!(matches!(ended.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{ended}");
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
