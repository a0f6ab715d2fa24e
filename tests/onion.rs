//! `onion` before nginx, under curl and Chromium.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use crate::support::authority::{ALICE, BOB, SMALL, with_epoch};
use crate::support::sandbox::{Process, Sandbox};
use crate::support::{assert_says, eventually};

const LOOK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/tor/onion/look.py");
const FILES: &str = "--bundle bundle --trust trust.toml";
const LARGEST_DUMMY: usize = 256 << 10;

/// Its look depends on its encoding, its last child, its image and the integrity of its script.
const PAGE: &str = r#"<!doctype html><html><head><meta charset="utf-8"><title>A page</title>
<link rel="stylesheet" href="/style.css"><script defer src="/script.js" integrity="HASH"></script>
</head><body><img src="/image.svg"><p>Café</p></body></html>"#;

const LOCATIONS: &str = r#"
    types { text/html html; text/css css; image/svg+xml svg; }
    gzip on;
    expires 1d;
    location = /favicon.ico { return 204; }
    location /strict/ { alias site/; add_header Content-Security-Policy "img-src data:"; }
    location /whole/ { alias site/; add_header Cache-Control no-transform; }
    location = /form { proxy_pass http://127.0.0.1:$server_port/echo; proxy_set_header X-Body $request_body; proxy_set_header X-Seen "$host $http_x_hop."; }
    location = /echo { default_type text/html; add_header Set-Cookie a=1; add_header Set-Cookie b=2; return 200 "<body>$http_x_body $http_x_seen"; }
"#;

/// nginx, with the proxy before it.
struct Site {
    plain: String,
    padded: String,
    _processes: [Process; 2],
    sandbox: Sandbox,
}

impl Site {
    fn start(options: &str) -> Self {
        let sandbox = with_bundle();
        sandbox.write("site/style.css", "body > :last-child { color: red }");
        sandbox.write("site/script.js", "document.body.prepend('The script ran')");
        let image = r#"<svg xmlns="http://www.w3.org/2000/svg"><circle r="40"/></svg>"#;
        sandbox.write("site/image.svg", image);
        let hash = sandbox.shell("openssl dgst -sha256 -binary site/script.js | base64");
        sandbox.write("site/page.html", PAGE.replace("HASH", &format!("sha256-{}", hash.trim())));
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let folders = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"]
            .map(|kind| format!("{kind}_temp_path temporary;"));
        let configuration = format!(
            "daemon off; master_process off; pid pid; events {{}}
            http {{ {} access_log off; server {{ listen {address}; root site; {LOCATIONS} }} }}",
            folders.concat()
        );
        sandbox.write("nginx.conf", configuration);
        let mut nginx = Command::new("/usr/sbin/nginx");
        nginx.args(["-e", "errors", "-c", "nginx.conf", "-p"]).arg(sandbox.path(""));
        let nginx = Process(nginx.spawn().unwrap());
        eventually("nginx listens", || TcpStream::connect(address).is_ok());
        let plain = format!("http://{address}");
        let (padded, proxy) = start_proxy(&sandbox, &format!("--upstream {plain} {options}"));
        Self { plain, padded, _processes: [nginx, proxy], sandbox }
    }

    /// The head in lower case, and the body.
    #[track_caller]
    fn get(&self, options: &str, path: &str) -> (String, Vec<u8>) {
        let url = format!("{}{path}", self.padded);
        self.sandbox.shell(&format!(": > body; curl -sS -m 60 -D head -o body {options} '{url}'"));
        (self.sandbox.text("head").to_lowercase(), self.sandbox.read("body"))
    }

    #[track_caller]
    fn html(&self, options: &str, path: &str) -> String {
        String::from_utf8(self.get(options, path).1).unwrap()
    }
}

fn with_bundle() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("bundle", ALICE.sign(&with_epoch(&SMALL, 5)));
    sandbox.write("trust.toml", ALICE.trust().to_string());
    sandbox
}

/// Gives its URL. Its stderr is in `log`.
fn start_proxy(sandbox: &Sandbox, options: &str) -> (String, Process) {
    let mut command = sandbox.command(&format!("onion --listen 127.0.0.1:0 {FILES} {options}"));
    command.stdout(Stdio::piped()).stderr(File::create(sandbox.path("log")).unwrap());
    let mut process = Process(command.spawn().unwrap());
    let line = BufReader::new(process.0.stdout.take().unwrap()).lines().next();
    let line = line.unwrap_or_else(|| panic!("it did not start: {}", sandbox.text("log")));
    (line.unwrap().replace("Serving ", ""), process)
}

/// The paths of the dummies that `text` names, with their sizes.
fn dummies(text: &str) -> Vec<(String, usize)> {
    let names = text.split("/.mockingbird/").skip(1).map(|rest| rest.split(['"', '>']).next());
    let dummy = |name: &str| {
        (format!("/.mockingbird/{name}"), name.split('-').next().unwrap().parse().unwrap())
    };
    names.flatten().map(dummy).collect()
}

fn without_padding(page: &str) -> String {
    let mut page = page.rsplit_once("<!--").unwrap().0.to_owned();
    for (path, _) in dummies(&page) {
        page = page.replace(&format!(r#"<link rel="preload" as="image" href="{path}">"#), "");
    }
    page
}

#[test]
fn every_load_is_padded_anew_and_keeps_the_page() {
    for padding in ["random", "walk"] {
        let site = Site::start(&format!("--padding {padding}"));
        let mut sizes = BTreeSet::new();
        for options in ["", "--compressed"].repeat(5) {
            let (head, page) = site.get(options, "/page.html");
            let page = String::from_utf8(page).unwrap();
            assert_eq!(without_padding(&page), site.sandbox.text("site/page.html"));
            assert_eq!(head.contains("content-encoding: gzip"), !options.is_empty());
            assert_says(&head, "cache-control: private, no-cache");
            assert!(!head.contains("etag") && !head.contains("last-modified"), "{head}");
            let (path, size) = dummies(&page).pop().unwrap();
            assert_eq!(site.get("", &path).1.len(), size.max(43));
            sizes.insert(page.len() + dummies(&page).iter().map(|dummy| dummy.1).sum::<usize>());
        }
        assert!(sizes.len() > 5 && sizes.last() > Some(&30_000), "{padding}: {sizes:?}");
        assert_eq!(site.sandbox.text("log"), "using the bundle of epoch 5\n");
    }
}

/// Random padding is counted in bytes, and a walk in cells.
#[test]
fn a_walk_pads_the_objects_that_a_page_is_known_to_have() {
    let site = Site::start("--padding walk");
    let load = || {
        site.get("", "/page.html");
        let head = site.get(&format!("-e {}/page.html", site.padded), "/style.css").0;
        head.lines().find_map(|line| line.strip_prefix("x-padding:")).unwrap().trim().len()
    };
    let later = &[(); 7].map(|()| load())[1..];
    assert!(later.iter().all(|&bytes| bytes % 498 == 0 || bytes == 7 << 10), "{later:?}");
}

#[test]
fn objects_keep_their_bytes_ranges_and_validators() {
    let site = Site::start("");
    let (head, body) = site.get("", "/style.css");
    assert_eq!(body, site.sandbox.read("site/style.css"));
    assert_says(&head, "x-padding: ");
    assert_says(&head, "max-age=86400");
    let tag = head.lines().find_map(|line| line.strip_prefix("etag: ")).unwrap();
    assert_says(site.get(&format!("-H 'If-None-Match: {tag}'"), "/style.css").0, "1.1 304");
    assert_says(site.get("-I", "/style.css").0, &format!("content-length: {}", body.len()));
    assert!(!site.get("-I", "/page.html").0.contains("content-length"));
    assert_eq!(site.html("-r 2-8", "/page.html"), "doctype");
    for by_script in ["-H 'Sec-Fetch-Dest: empty'", "-e http://a.onion/"] {
        assert_eq!(site.html(by_script, "/page.html"), site.sandbox.text("site/page.html"));
    }
}

#[test]
fn a_page_that_forbids_one_padding_gets_another() {
    let site = Site::start("");
    let (head, page) = site.get("", "/whole/page.html");
    assert!(page == site.sandbox.read("site/page.html") && !dummies(&head).is_empty());

    let pages = [(); 8].map(|()| site.html("", "/strict/page.html"));
    assert!(pages.iter().all(|page| dummies(page).is_empty()));
    assert!(pages.iter().any(|page| page.len() > 30_000));
    assert_says(site.get("", "/strict/page.html").0, "policy: img-src data:\r");
}

#[test]
fn a_form_reaches_the_server_whatever_host_it_names() {
    let site = Site::start("");
    let options = "-d a=b -H 'Host: a.onion' -H 'Connection: x-hop' -H 'X-Hop: 1' \
        --request-target http://127.0.0.1:1/form";
    let (head, page) = site.get(options, "/");
    assert_eq!(without_padding(&String::from_utf8(page).unwrap()), "<body>a=b a.onion .");
    assert_eq!(head.matches("set-cookie").count(), 2);
    assert_says(site.get("-X CONNECT --request-target 127.0.0.1:1", "/").0, "1.1 501");
}

#[test]
fn a_dummy_is_bounded_and_does_not_compress() {
    let site = Site::start("");
    site.get("", &format!("/.mockingbird/{LARGEST_DUMMY}-0.gif"));
    let compressed: usize = site.sandbox.shell("gzip -9 < body | wc -c").trim().parse().unwrap();
    assert!(compressed > LARGEST_DUMMY - 50);
    for size in [&(LARGEST_DUMMY + 1).to_string(), &"9".repeat(30), "-1", ""] {
        assert_says(site.get("", &format!("/.mockingbird/{size}-0.gif")).0, "1.1 404");
    }
}

#[track_caller]
fn read_until(stream: &mut TcpStream, end: &str) -> String {
    stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    let (mut text, mut byte) = (String::new(), [0]);
    while !text.ends_with(end) {
        stream.read_exact(&mut byte).unwrap();
        text.push(byte[0].into());
    }
    text
}

#[test]
fn bodies_stream_upgrades_are_carried_and_a_servers_failure_shows() {
    let (sandbox, listener) = (with_bundle(), TcpListener::bind("127.0.0.1:0").unwrap());
    let upstream = format!("--upstream http://{}", listener.local_addr().unwrap());
    let (url, _proxy) = start_proxy(&sandbox, &upstream);
    let exchange = |headers: &str, answer: &str| {
        let mut visitor = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
        write!(visitor, "GET / HTTP/1.1\r\nHost: a.onion\r\n{headers}\r\n").unwrap();
        let mut server = listener.accept().unwrap().0;
        let request = read_until(&mut server, "\r\n\r\n");
        server.write_all(answer.as_bytes()).unwrap();
        (visitor, server, request)
    };

    for kind in ["text/html", "video/mp4"] {
        let head = format!("HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: 9999999999");
        let (mut visitor, server, _) = exchange("", &format!("{head}\r\n\r\n<body>the start"));
        read_until(&mut visitor, "the start");
        drop(server);
        let mut rest = String::new();
        visitor.read_to_string(&mut rest).unwrap();
        assert_eq!(rest.trim(), "", "a body that was cut short must not look whole");
    }

    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
    let (mut visitor, mut server, request) =
        exchange(upgrade, &format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\nhello"));
    assert_says(request, "upgrade: websocket");
    assert_says(read_until(&mut visitor, "\r\n\r\nhello"), "upgrade: websocket");
    visitor.write_all(b"back").unwrap();
    assert_eq!(read_until(&mut server, "back"), "back");

    drop(listener);
    assert_eq!(sandbox.shell(&format!("curl -sS {url}")), "502 Bad Gateway\n");
}

#[test]
fn the_bundle_is_checked_and_refreshed() {
    let site = Site::start("--cache cache");
    let sandbox = &site.sandbox;
    let logs = |text: &str| eventually(text, || sandbox.text("log").contains(text));
    sandbox.write("bundle", ALICE.sign(&with_epoch(&SMALL, 6)));
    logs("using the bundle of epoch 6");
    sandbox.write("bundle", ALICE.sign(&with_epoch(&SMALL, 4)));
    logs("warning: bundle: ");
    assert!(!dummies(&site.html("", "/page.html")).is_empty());

    let command = format!("onion {FILES} --upstream {} --listen", site.plain);
    let taken = site.padded.trim_start_matches("http://");
    sandbox.fails(&format!("{command} {taken}"), "cannot listen on");
    let unrouted = format!("! mockingbird {command} 127.0.0.1:0 --from {} 2>&1", site.plain);
    assert_says(sandbox.shell(&unrouted), "--socks");
    sandbox.write("bundle", BOB.sign(&SMALL));
    sandbox.fails(&format!("{command} 127.0.0.1:0"), "signed by 0 of the trusted");
}

#[test]
fn a_stale_bundle_is_refreshed_from_a_mirror() {
    let (mirror, sandbox, mut stale) = (Site::start(""), with_bundle(), with_epoch(&SMALL, 5));
    stale.manifest.validity.fresh_until = stale.manifest.validity.valid_after;
    sandbox.write("bundle", ALICE.sign(&stale));
    mirror.sandbox.write("site/v1/bundle", ALICE.sign(&with_epoch(&SMALL, 6)));
    let options = format!("--upstream {0} --from {0} --fetch-directly --cache cache", mirror.plain);
    let _proxy = start_proxy(&sandbox, &options);
    let newer = mirror.sandbox.read("site/v1/bundle");
    eventually("the newer bundle is cached", || sandbox.read("cache/bundle") == newer);
}

#[test]
fn chromium_shows_the_same_page_with_scripts_and_without() {
    let site = Site::start("");
    let line = |path| format!("{0}{path} {1}{path}\n", site.plain, site.padded);
    site.sandbox.write("pages", ["/page.html", "/whole/page.html"].map(line).concat());
    for scripts in ["", "--no-scripts"] {
        let report = site.sandbox.shell(&format!("python3 -B {LOOK} {scripts} < pages"));
        let padded = report.lines().nth(1).unwrap();
        assert!(padded.contains(" 0 failed") && !padded.contains(" 0 dummies"), "{report}");
    }
}
