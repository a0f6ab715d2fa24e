//! The main path, as a user types it.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use mockingbird_schema::Trace;
use mockingbird_traces::synthetic;

use crate::support::sandbox::{Process, Sandbox};
use crate::support::{assert_says, now};

const BUNDLE: &str = "--bundle dir/public/v1/bundle --trust dir/trust.toml";

#[test]
fn the_demo_runs_every_step() {
    let sandbox = Sandbox::new();
    sandbox.write_visits("traces", &synthetic::visits(4, 20, now()));
    let output = sandbox.run("demo --traces traces");
    for step in [
        "40 visits to 4 sites",
        "over TLS, and verified",
        "unlisted.example/page, in",
        "flock-session",
    ] {
        assert_says(&output, step);
    }
}

#[test]
fn the_demo_keeps_its_folder_and_serves_the_lines_that_it_prints() {
    let sandbox = Sandbox::new();
    sandbox.write_visits("traces", &synthetic::visits(3, 10, now()));
    let mut command = sandbox.command("demo --traces traces --quiet --serve --keep");
    let mut demo = Process(command.arg("it's $kept").stdout(Stdio::piped()).spawn().unwrap());
    let lines = BufReader::new(demo.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let examples = lines.skip_while(|line| !line.starts_with("5. Serving")).skip(1).take(5);
    let output = sandbox.shell(&examples.collect::<Vec<_>>().join("\n"));
    for expected in ["with no defense", "\"healthy\": true", "Sites: site0.example", "First walk"] {
        assert_says(&output, expected);
    }
    assert!(demo.terminate().success());
    assert!(sandbox.read("demo.bundle") == sandbox.read("it's $kept/public/v1/bundle"));
}

#[test]
fn without_a_trust_file_a_bundle_is_shown_as_unverified() {
    let sandbox = Sandbox::published();
    let inspect = "inspect dir/public/v1/bundle";
    assert!(sandbox.run(inspect).starts_with("UNVERIFIED"));
    let [mut claimed, mut verified] = ["", "--trust dir/trust.toml"]
        .map(|trust| sandbox.json(&format!("{inspect} {trust} --json")));
    assert_eq!([claimed["verified"].take(), verified["verified"].take()], [false, true]);
    assert_eq!(claimed, verified);

    let mut damaged = sandbox.read("dir/public/v1/bundle");
    *damaged.last_mut().unwrap() ^= 1;
    sandbox.write("damaged", damaged);
    sandbox.fails("inspect damaged", "detector");
}

#[test]
fn publish_serve_fetch_verify_plan() {
    let sandbox = Sandbox::new();
    let mut visits = synthetic::visits(4, 10, now());
    visits[29..].iter_mut().for_each(|visit| visit.trace = Trace::new(visit.trace[..49].to_vec()));
    sandbox.write_visits("traces", &visits);
    sandbox.run("init made");
    sandbox.shell("mv made dir");
    let published = sandbox.run("publish dir --traces traces --force");
    assert_says(&published, "29 visits to 3 sites");
    assert_says(
        &published,
        "left out 11 failed loads (under 50 cells) and 1 sites with under 5 good visits (site3.example)",
    );

    let server = sandbox.start("serve dir");
    let fetch = format!("fetch {} --trust dir/trust.toml --cache cache", server.url);
    assert_says(sandbox.run(&fetch), "cached epoch 1");
    assert_says(sandbox.run(&fetch), "Already had epoch 1");
    sandbox.curl(&format!("-o fetched {}/v1/bundle", server.url.replace("127.0.0.1", "localhost")));
    assert_says(sandbox.run("verify fetched --trust dir/trust.toml"), "Good: epoch 1");
    let contents = sandbox.json("inspect fetched --trust dir/trust.toml --json");
    assert_eq!(
        contents["classes"],
        serde_json::json!(["site0.example", "site1.example", "site2.example"])
    );
    assert_eq!(
        contents["references"]["site0.example"][9],
        serde_json::json!(visits[9].trace.bursts())
    );

    let plan = |site: &str, source: &str| {
        sandbox.run(&format!("plan {site} {source} --profile paper --seed 3 --json"))
    };
    assert_eq!(
        plan("site1.example", BUNDLE),
        plan("https://WWW.Site1.example.:8/a", "--cache cache --trust dir/trust.toml")
    );
    assert_ne!(plan("site1.example", BUNDLE), plan("site2.example", BUNDLE));
    let by_default = |site: &str| sandbox.json(&format!("plan {site} {BUNDLE} --seed 3 --json"));
    assert_eq!(by_default("site1.example"), by_default("unlisted.example"));
    let unseeded = [(); 2]
        .map(|()| sandbox.run(&format!("plan site1.example {BUNDLE} --count 5 --json")))
        .concat();
    assert_eq!(unseeded.lines().collect::<HashSet<_>>().len(), 10);
    assert_eq!(
        sandbox
            .shell(&format!("mockingbird plan site1.example {BUNDLE} --count 100000 | head -1"))
            .lines()
            .count(),
        1
    );
}

#[test]
fn a_failure_names_its_cause_and_the_next_step() {
    let sandbox = Sandbox::published();
    sandbox.run("init stranger");
    sandbox.write("bad.toml", "threshold = 1\nauthorities = 7\n");
    sandbox.write("broken/site-0", "0.0\t1\n0.1\tsideways\n");
    sandbox.write("odd/a\nb\x1b[2J.cell", "?");
    sandbox.run("traces traces --to-npz set.npz");
    let server = sandbox.start("serve dir");
    for (arguments, cause) in [
        ("publish nowhere --traces traces", "not a Mockingbird directory"),
        ("publish dir", "no traces"),
        ("publish dir --traces missing", "missing"),
        ("publish dir --traces broken", "line 2"),
        ("traces odd", r"a\nb\u{1b}[2J.cell: line 1"),
        ("publish dir --traces odd", r"a\nb\u{1b}[2J.cell: line 1"),
        ("verify \x1b[2J --trust dir/trust.toml", r"\u{1b}[2J"),
        ("traces set.npz --to-npz ./set.npz", "is the input"),
        ("traces traces --to-npz broken", "is not a file"),
        ("verify missing --trust dir/trust.toml", "missing"),
        ("verify /dev/zero --trust dir/trust.toml", "larger than the limit"),
        ("verify dir/public/v1/bundle --trust bad.toml", "line 2"),
        ("verify dir/public/v1/bundle --trust stranger/trust.toml", "signed by 0"),
        ("plan a.example --cache empty --trust dir/trust.toml", "no bundle yet"),
        (&format!("plan a.example {BUNDLE} --profile paper"), "needs a listed site"),
        (&format!("plan a.example {BUNDLE} --case II"), "open-world"),
        (&format!("plan :: {BUNDLE}"), "not a host name"),
        ("fetch localhost:8443 --trust dir/trust.toml --cache cache", "base URL"),
        (&format!("fetch {} --trust stranger/trust.toml --cache cache", server.url), "not pinned"),
        (
            &format!("serve dir --listen {}", server.url.trim_start_matches("https://")),
            "cannot listen",
        ),
    ] {
        sandbox.fails(arguments, cause);
    }
    assert!(!sandbox.path("cache").exists());
    sandbox.write("dir/mockingbird.toml", "keep = 3\nperiod = \"soon\"\n");
    sandbox.fails("serve dir", "line 2");
}

#[test]
fn keys_are_private_and_init_never_overwrites_one() {
    let sandbox = Sandbox::new();
    sandbox.shell("umask 0; mockingbird init dir");
    for key in ["keys/identity.key", "keys/signing.key", "tls/key.pem"] {
        assert_eq!(
            sandbox.path(&format!("dir/{key}")).metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
    let before = (sandbox.files("dir/keys"), sandbox.files("dir/tls"));
    sandbox.fails("init dir", "overwrite");
    sandbox
        .fails("mirror dir --from https://localhost:1 --trust dir/trust.toml --once", "overwrite");
    assert!(before == (sandbox.files("dir/keys"), sandbox.files("dir/tls")));
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let sandbox = Sandbox::new();
    let offered = sandbox.shell(
        "source <(mockingbird completions bash); COMP_WORDS=(mockingbird pub) COMP_CWORD=1
        _mockingbird mockingbird pub mockingbird; echo $COMPREPLY",
    );
    assert_eq!(offered, "publish\n");
    sandbox.run("man pages");
    assert_says(sandbox.text("pages/mockingbird-keys-rotate.1"), "identity");
}
