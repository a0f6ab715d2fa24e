//! Names the shared library after its ABI, so that programs never load one that they do not fit.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let abi = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmockingbird.so.{abi}");
    }
}
