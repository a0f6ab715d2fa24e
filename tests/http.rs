//! The server as curl, caches and nginx see it.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use mockingbird_schema::Digest;

use crate::support::sandbox::{Process, Sandbox};
use crate::support::{assert_says, eventually};

#[test]
fn the_examples_in_the_http_reference_work() {
    let sandbox = Sandbox::published();
    sandbox.shell("cp dir/public/v1/bundle old.bundle; mockingbird publish dir --traces traces; cp dir/tls/cert.pem dir/trust.toml .");
    let server = sandbox.start("serve dir");
    let blocks = include_str!("../docs/http.md")
        .split("```sh\n")
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0);
    let script = blocks
        .collect::<String>()
        .replace("https://localhost:8443", &server.url)
        .replace("http://localhost:9443", &server.admin);
    let output = sandbox.shell(&script);
    for expected in
        ["GET /v1/bundle", "Good: epoch 2", "\"healthy\": true", "304", "mockingbird_epoch 2"]
    {
        assert_says(&output, expected);
    }
    for name in ["bundle", "new.bundle"] {
        assert!(sandbox.read(name) == sandbox.read("dir/public/v1/bundle"));
    }
    for name in ["detector.onnx", "references.json"] {
        assert!(sandbox.read(name) == sandbox.read(&format!("dir/public/v1/{name}")));
    }
}

#[test]
fn a_client_that_offers_only_http_1_0_gets_the_bundle() {
    let sandbox = Sandbox::published();
    let server = sandbox.start("serve dir");
    sandbox.curl(&format!("--http1.0 -o body {}/v1/bundle", server.url));
    assert!(sandbox.read("body") == sandbox.read("dir/public/v1/bundle"));
}

#[test]
fn the_page_opens_with_a_verdict_and_drops_empty_columns() {
    let sandbox = Sandbox::published();
    let estimate = &sandbox.json("inspect dir/public/v1/bundle --json")["estimate"];
    let [defended, undefended] =
        ["site_named", "site_named_undefended"].map(|key| 100.0 * estimate[key].as_f64().unwrap());
    assert!(undefended > 80.0, "three made-up sites are easy to tell apart");
    let page = sandbox.text("dir/public/index.html");
    assert_says(&page, &format!("in {defended:.0}% of visits, against {undefended:.0}% with no"));
    assert_says(&page, "<th>Site named</th>");

    // A bundle of format 1 has a pace, and no estimate.
    sandbox.shell(concat!("cp -r ", env!("CARGO_MANIFEST_DIR"), "/../tests/v1/directory old"));
    sandbox.shell("cp -r dir/tls old/");
    let server = sandbox.start("serve old");
    let page = sandbox.curl(&format!("-H 'Accept: text/html' {}", server.url));
    assert_says(&page, "<th>Surge</th>");
    assert!(!page.contains("Site named"));
}

#[test]
fn conditions_ranges_and_head_work_in_both_versions() {
    let sandbox = Sandbox::published();
    let (server, bundle) = (sandbox.start("serve dir"), sandbox.read("dir/public/v1/bundle"));
    let (digest, length) = (Digest::of(&bundle), bundle.len());
    for version in ["1.1", "2"] {
        let ask = |path: &str, options: &str| {
            sandbox.write("body", "");
            let head = sandbox.curl(&format!(
                "--http{version} --path-as-is -D - -o body {options} {}{path}",
                server.url
            ));
            assert!(head.starts_with(&format!("HTTP/{version} ")));
            (head.split(' ').nth(1).unwrap().parse::<u16>().unwrap(), sandbox.read("body"), head)
        };
        for (options, status, body) in [
            ("", 200, &bundle[..]),
            (&format!("-H 'If-None-Match: \"{digest}\"'"), 304, &[]),
            (&format!("-H 'If-None-Match: \"other\", W/\"{digest}\"'"), 304, &[]),
            ("-H 'If-None-Match: \"other\"'", 200, &bundle),
            ("-r 10-19", 206, &bundle[10..20]),
            ("-r 10-", 206, &bundle[10..]),
            ("-r -7", 206, &bundle[length - 7..]),
            ("-r 5-99999999", 206, &bundle[5..]),
            ("-r 0-1,5-6", 200, &bundle),
            (&format!("-r 0-9 -H 'If-Range: \"{digest}\"'"), 206, &bundle[..10]),
            ("-r 0-9 -H 'If-Range: \"other\"'", 200, &bundle),
        ] {
            let answer = ask("/v1/bundle", options);
            assert!((answer.0, &answer.1[..]) == (status, body), "{options}: {}", answer.2);
            assert_says(&answer.2, &format!("etag: \"{digest}\""));
            assert_says(&answer.2, "cache-control: public, max-age=60");
        }
        assert_says(ask("/v1/bundle", "-I").2, &format!("content-length: {length}"));
        assert_says(
            ask("/v1/bundle", "-r 99999999-").2,
            &format!("content-range: bytes */{length}"),
        );
        assert_says(ask(&format!("/v1/bundles/{digest}"), "").2, "immutable");
        assert_says(ask("/", "-H 'Accept: text/html'").2, "content-type: text/html");
        assert_eq!(ask("/v1/bundle", "-H 'If-Match: \"other\"'").0, 412);
        assert_eq!(ask("/v1/bundle", "-X DELETE").0, 405);
        assert_eq!(ask("/../keys/signing.key", "").0, 404);
        assert_eq!(ask("/metrics", "").0, 404);
    }
}

#[test]
fn idle_and_dripping_connections_do_not_starve_a_good_client() {
    let sandbox = Sandbox::published();
    sandbox.write("dir/mockingbird.toml", "max_connections = 100");
    let server = sandbox.start("serve dir");
    let mut idlers: Vec<_> = (0..300)
        .map(|_| TcpStream::connect(server.url.trim_start_matches("https://")).unwrap())
        .collect();
    // The first byte of a TLS handshake. The oldest are closed already.
    idlers.iter_mut().step_by(2).for_each(|idler| drop(idler.write(&[22])));
    sandbox.run(&format!("fetch {} --trust dir/trust.toml --cache cache", server.url));
    assert_says(
        sandbox.curl(&format!("{}/metrics", server.admin)),
        "mockingbird_evictions_total 201",
    );
}

#[test]
fn a_certificate_reloads_and_a_broken_one_does_not() {
    let sandbox = Sandbox::published();
    let server = sandbox.start("serve dir");
    let accepted_by = |home: &str| {
        sandbox.shell(&format!(
            "curl -s -o /dev/null -w '%{{http_code}}' --cacert {home}/tls/cert.pem {} || true",
            server.url
        )) == "200"
    };
    sandbox.shell("mockingbird init next; cp -r dir first; echo broken > dir/tls/cert.pem");
    eventually("the failure shows", || {
        sandbox.curl(&format!("{}/health", server.admin)).contains("TLS certificate")
    });
    assert!(accepted_by("first") && !accepted_by("next"));
    sandbox.shell("cp next/tls/* dir/tls/");
    eventually("the new one is in use", || accepted_by("next"));
    eventually("it is healthy", || sandbox.curl(&format!("{}/health", server.admin)) == "ok\n");
}

#[test]
fn plain_http_is_an_explicit_choice() {
    let sandbox = Sandbox::published();
    let [default, plain] =
        ["serve dir", "serve dir --plain-http"].map(|serve| sandbox.start(serve));
    sandbox.fails(
        &format!(
            "fetch {} --trust dir/trust.toml --cache cache",
            default.url.replace("https", "http")
        ),
        "http://",
    );
    assert!(plain.url.starts_with("http://"));
    sandbox.run(&format!("fetch {} --trust dir/trust.toml --cache cache", plain.url));
}

#[test]
fn nginx_serves_a_mirrors_public_folder_to_the_same_client() {
    let sandbox = Sandbox::published();
    let origin = sandbox.start("serve dir");
    let sync = format!("mirror copy --from {} --trust dir/trust.toml --once", origin.url);
    sandbox.run(&sync);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let site = include_str!("../server/deploy/nginx.conf")
        .replace("/var/lib/mockingbird", sandbox.path("copy").to_str().unwrap());
    let site =
        site.replace("listen 443", &format!("listen {address}")).replace("listen [::]", "# ");
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path scratch;"))
        .concat();
    sandbox.write(
        "nginx.conf",
        format!("daemon off; master_process off; pid pid; events {{}} http {{ {scratch} {site} }}"),
    );
    let mut nginx = Command::new("nginx");
    nginx
        .env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin")
        .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
        .arg(sandbox.path(""));
    let _nginx = Process(nginx.spawn().expect("nginx is not installed"));
    eventually("nginx listens", || TcpStream::connect(address).is_ok());

    let fetch = format!("fetch https://{address} --trust copy/trust.toml --cache cache");
    assert_says(sandbox.run(&fetch), "cached epoch 1");
    let past_the_end = format!("curl -si --cacert copy/tls/cert.pem -r 9999999- https://{address}");
    assert_says(sandbox.shell(&format!("{past_the_end}/v1/bundle")), "no-store");
    sandbox.run("publish dir --traces traces");
    eventually("the mirror has it", || sandbox.run(&sync).contains("Epoch 2"));
    let delta = sandbox
        .read(&format!("copy/public/v1/delta/{}", Digest::of(&sandbox.read("cache/bundle"))));
    assert_says(sandbox.run(&fetch), &format!("cached epoch 2 ({} bytes", delta.len()));
}
