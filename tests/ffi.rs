//! The C library and the Rust examples, built and run as an integrator would.
//!
//! These need a C and a C++ compiler, pkg-config, valgrind and cbindgen 0.29.

use std::env::current_exe;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::assert_says;
use crate::support::sandbox::Sandbox;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../client/ffi");
const COMPILE: &str = "cc -std=c11 -g -Wall -Wextra -Wpedantic -Wconversion -Werror";
/// What stays reachable is the libraries' one-time tables.
const VALGRIND: &str = "valgrind --quiet --error-exitcode=1 --leak-check=full";

/// With a published `dir`, the library's `source`, and Cargo's output in `built`.
fn workshop() -> Sandbox {
    let sandbox = Sandbox::published();
    symlink(SOURCE, sandbox.path("source")).unwrap();
    symlink(current_exe().unwrap().ancestors().nth(2).unwrap(), sandbox.path("built")).unwrap();
    sandbox
}

#[test]
fn the_header_is_current() {
    let output = Command::new("cbindgen")
        .args(["--config", "cbindgen.toml", "src/lib.rs"])
        .current_dir(SOURCE)
        .output()
        .expect("cbindgen is not installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(
        output.stdout == include_bytes!("../client/ffi/include/mockingbird.h"),
        "the header is stale: run the command at the top of client/ffi/cbindgen.toml"
    );
}

#[test]
fn c_programs_link_either_way_and_run_clean_under_valgrind() {
    let sandbox = workshop();
    let server = sandbox.start("serve dir");
    let printed = sandbox.shell(&format!(
        r#"source/install prefix built/deps
        export PKG_CONFIG_PATH=prefix/lib/pkgconfig
        trust=$(cat dir/trust.toml)
        c++ -fsyntax-only -Wall -Werror -x c++ prefix/include/mockingbird.h

        {COMPILE} source/examples/visit.c $(pkg-config --cflags --libs mockingbird) -o visit
        LD_LIBRARY_PATH=prefix/lib {VALGRIND} ./visit {} "$trust" cache example.org

        rm prefix/lib/*.so*
        {COMPILE} source/tests/contract.c $(pkg-config --static --cflags --libs mockingbird) \
            -Wl,--gc-sections -o contract
        {VALGRIND} ./contract "$trust" other-cache site1.example < dir/public/v1/bundle"#,
        server.url
    ));
    assert_says(&printed, "500 cells delivered");
    assert_says(&printed, "the contract holds");
    assert!(sandbox.read("cache/bundle") == sandbox.read("dir/public/v1/bundle"));
}

#[test]
fn the_rust_examples_run() {
    let sandbox = workshop();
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
