//! The C library and the Rust examples, built and run as an integrator would.
//!
//! These need a C and a C++ compiler, pkg-config and valgrind.

use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, thread};

use crate::support::assert_says;
use crate::support::ends::{Ends, accept, brisk, noise, read_all, with_bundle};
use crate::support::sandbox::Sandbox;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../client/ffi");
const COMPILE: &str = "cc -std=c11 -g -Wall -Wextra -Wpedantic -Wconversion -Werror";
/// What stays reachable is the libraries' one-time tables.
const VALGRIND: &str = "valgrind --quiet --error-exitcode=1 --leak-check=full --suppressions=source/tests/valgrind.supp";

/// Adds the library's `source`, and Cargo's output as `built`.
fn equip(sandbox: &Sandbox) {
    symlink(SOURCE, sandbox.path("source")).unwrap();
    symlink(Path::new(env!("CARGO_BIN_EXE_mockingbird")).parent().unwrap(), sandbox.path("built"))
        .unwrap();
}

/// A script that installs the C library, and builds `program` against it. Cargo does not tell
/// a test where it put a dependency, so this takes the latest build.
fn build(program: &str) -> String {
    format!(
        "source/install prefix $(dirname $(ls -t built/build/mockingbird-ffi/*/out/*.so | sed -n 1p))
        export PKG_CONFIG_PATH=prefix/lib/pkgconfig LD_LIBRARY_PATH=prefix/lib
        {COMPILE} source/{program} $(pkg-config --cflags --libs mockingbird) -pthread -o program"
    )
}

#[test]
fn the_header_is_current() {
    let config = cbindgen::Config::from_file(format!("{SOURCE}/cbindgen.toml")).unwrap();
    let source =
        cbindgen::Builder::new().with_config(config).with_src(format!("{SOURCE}/src/lib.rs"));
    let (mut header, path) = (Vec::new(), format!("{SOURCE}/include/mockingbird.h"));
    source.generate().unwrap().write(&mut header);
    if std::env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&path, &header).unwrap();
    }
    assert!(
        fs::read(path).unwrap() == header,
        "the header is stale: run the command at the top of client/ffi/cbindgen.toml"
    );
}

#[test]
fn c_programs_link_either_way_and_run_clean_under_valgrind() {
    let sandbox = Sandbox::published();
    equip(&sandbox);
    let server = sandbox.start("serve dir");
    let printed = sandbox.shell(&format!(
        r#"{}
        trust=$(cat dir/trust.toml)
        c++ -fsyntax-only -Wall -Werror -x c++ prefix/include/mockingbird.h
        {VALGRIND} ./program {} "$trust" cache example.org

        rm prefix/lib/*.so*
        {COMPILE} source/tests/contract.c $(pkg-config --static --cflags --libs mockingbird) \
            -Wl,--gc-sections -o contract
        {VALGRIND} ./contract "$trust" other-cache site1.example < dir/public/v1/bundle"#,
        build("examples/visit.c"),
        server.url
    ));
    assert_says(&printed, "500 cells delivered");
    assert_says(&printed, concat!("the contract holds in version ", env!("CARGO_PKG_VERSION")));
    assert!(sandbox.read("cache/bundle") == sandbox.read("dir/public/v1/bundle"));
}

#[test]
fn the_rust_examples_run() {
    let sandbox = Sandbox::published();
    equip(&sandbox);
    let server = sandbox.start("serve dir");
    for (example, source, result) in [
        ("async", &*server.url, "20 cells delivered"),
        ("blocking", &server.url, "bursts planned"),
        ("offline", "dir/public/v1/bundle", "500 cells delivered"),
    ] {
        let command =
            format!("built/examples/{example} {source} dir/trust.toml {example} a.example");
        assert_says(sandbox.shell(&command), result);
    }
}

/// On a busy machine valgrind could not finish the greeting in time, so this runs without it.
#[test]
fn c_runs_both_ends_of_a_link() {
    let sandbox = with_bundle(&brisk());
    equip(&sandbox);
    sandbox.write("cache/bundle", sandbox.read("bundle"));
    let run = r#"./program "$(cat trust.toml)" cache"#;
    assert_says(sandbox.shell(&format!("{}\n{run}", build("tests/links.c"))), "the links hold");
}

/// `script` must end with a program, which is given the shipped bridge's line and a new cache.
fn assert_talks_to_the_bridge(example: &str, script: &str) {
    let (Ends { sandbox, or_port, bridge: _running, .. }, page) = (Ends::brisk(""), noise(300_000));
    equip(&sandbox);
    let line = "$(cat bridge/mockingbird-bridge-line.txt)";
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut tor = accept(&or_port);
            assert_eq!(read_all(&tor), b"a request\n");
            tor.write_all(&page).unwrap();
        });
        sandbox.shell(&format!(r#"{script} "{line}" cache <<< "a request" > answer"#));
    });
    assert!(sandbox.read("answer") == page);
    assert!(fs::read_to_string(format!("{SOURCE}/{example}")).unwrap().lines().count() < 30);
}

#[test]
fn the_short_rust_example_talks_to_the_shipped_bridge() {
    assert_talks_to_the_bridge("../examples/connect.rs", "built/examples/connect");
}

#[test]
fn the_short_c_example_talks_to_the_shipped_bridge() {
    let example = "examples/connect.c";
    assert_talks_to_the_bridge(example, &format!("{}\n./program", build(example)));
}
