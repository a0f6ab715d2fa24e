//! What a mirror or the network can try. After each refusal, a good update must still work.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mockingbird_client::{Dialer, Fetcher, Installed, RefreshError, Refreshed, Route, UnixTime};
use mockingbird_schema::{Digest, Validity, cosign, delta};

use crate::support::authority::{ALICE, BOB, Client, LARGE, SMALL, START, with_epoch};
use crate::support::mock::{Mock, send};
use crate::support::{DAY, assert_says, eventually};

fn epoch(number: u64) -> Vec<u8> {
    ALICE.sign(&with_epoch(&SMALL, number))
}

#[tokio::main(flavor = "current_thread")]
async fn refresh(client: &Client, fetcher: Fetcher) -> Result<Refreshed, RefreshError> {
    client.directory.refresh(&fetcher).await
}

fn from(mirrors: &[&Mock]) -> Fetcher {
    Fetcher::new(mirrors.iter().map(|mirror| mirror.url()), Route::Direct).unwrap()
}

#[track_caller]
fn fails_and_recovers(fetcher: Fetcher, cause: &str) {
    let client = Client::holding(&SMALL);
    let before = client.sandbox.files("cache");
    assert_says(refresh(&client, fetcher).unwrap_err(), cause);
    assert!(client.sandbox.files("cache") == before);
    refresh(&client, from(&[&Mock::serving(epoch(6))])).unwrap();
    assert_eq!(client.epoch(), Some(6));
}

#[test]
fn any_flipped_bit_is_refused() {
    let (client, good) = (Client::holding(&SMALL), epoch(6));
    let (trust, before) = (ALICE.trust(), client.sandbox.files("cache"));
    let load = |bytes: &[u8]| {
        mockingbird_client::Bundle::load(&mut Default::default(), bytes, &trust, *START)
    };
    // Every bit up to the sections, where each field has a check of its own, and a spread of the rest.
    let sections = 14 + u32::from_le_bytes(good[10..14].try_into().unwrap()) as usize + 1 + 208;
    for bit in (0..8 * sections).chain((8 * sections..8 * good.len()).step_by(101)) {
        let mut bytes = good.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(load(&bytes).is_err(), "bit {bit}");
        assert!(bit % 499 != 0 || client.directory.install(&bytes).is_err());
    }
    assert!(client.sandbox.files("cache") == before);
    client.accepts(&good);
}

#[test]
fn a_bundle_that_is_cut_extended_expired_or_a_strangers_is_refused() {
    let (client, good) = (Client::holding(&SMALL), epoch(6));
    for length in [9, 13, 100, good.len() / 2, good.len() - 1] {
        client.refuses(&good[..length], "cut short");
    }
    client.refuses(b"<html>", "not a Mockingbird bundle");
    client.refuses(&[&good[..], b"\n"].concat(), "1 extra bytes");
    client.refuses(&BOB.sign(&with_epoch(&SMALL, 6)), "signed by 0 of the trusted authorities");
    let mut expired = with_epoch(&SMALL, 6);
    let long_ago = mockingbird_schema::UnixTime(1_000);
    expired.manifest.validity =
        Validity { valid_after: long_ago, fresh_until: long_ago, valid_until: long_ago + DAY };
    client.refuses(&ALICE.sign(&expired), "has expired");
    client.accepts(&good);
}

#[test]
fn a_mirror_cannot_mark_a_client_with_a_signature_of_its_own() {
    let marked = cosign(&epoch(6), &BOB.signer(1, 0)).unwrap();
    for (held, asks_for_delta) in [(epoch(6), true), (marked, false)] {
        let (client, mirror) = (Client::holding(&SMALL), Mock::serving(epoch(7)));
        client.accepts(&held);
        refresh(&client, from(&[&mirror])).unwrap();
        let requests = mirror.requests.lock().unwrap().concat();
        assert_eq!(requests.contains(&Digest::of(&held).to_string()), asks_for_delta);
    }
}

#[test]
fn a_rollback_is_refused() {
    fails_and_recovers(
        from(&[&Mock::serving(epoch(4))]),
        "rollback: its epoch is 4, and 5 was seen",
    );
}

#[test]
fn the_highest_epoch_outlives_its_bundle() {
    let mut client = Client::holding(&SMALL);
    client.sandbox.write("cache/bundle", "damaged");
    client.reopen();
    assert_says(client.directory.plan("site1.example").unwrap_err(), "cached bundle is unusable");
    client.directory = client.directory.with_clock(Arc::new(|| *START + 30 * DAY));
    let valid_then = |epoch| {
        let mut draft = with_epoch(&SMALL, epoch);
        draft.manifest.validity.valid_until = *START + 40 * DAY;
        ALICE.sign(&draft)
    };
    client.refuses(&valid_then(4), "rollback");
    client.accepts(&valid_then(6));
}

#[test]
fn a_freeze_ends_in_an_error_and_one_frozen_mirror_does_no_harm() {
    let mut client = Client::holding(&SMALL);
    let frozen = Mock::serving(epoch(5));
    assert_eq!(refresh(&client, from(&[&frozen])).unwrap().installed, Installed::Unchanged);
    for next in 6..12 {
        refresh(
            &client,
            from(&[&Mock::serving(epoch(next - 1)), &frozen, &Mock::serving(epoch(next))]),
        )
        .unwrap();
        assert_eq!(client.epoch(), Some(next));
    }
    client.directory = client.directory.with_clock(Arc::new(|| *START + 20 * DAY));
    assert_says(refresh(&client, from(&[&Mock::serving(epoch(11))])).unwrap_err(), "has expired");
    assert_says(client.directory.plan("site1.example").unwrap_err(), "has expired");
}

#[test]
fn sections_mixed_from_two_bundles_are_refused() {
    let mut other = with_epoch(&SMALL, 7);
    other.references.listings[0].references.reverse();
    let (one, other) = (epoch(6), ALICE.sign(&other));
    let head = 14 + u32::from_le_bytes(one[10..14].try_into().unwrap()) as usize + 1 + 208;
    let mixed = Mock::serving([&one[..head], &other[head..]].concat());
    fails_and_recovers(
        from(&[&mixed]),
        "references section is damaged or belongs to another bundle",
    );
}

#[test]
fn a_wrong_delta_or_a_bomb_falls_back_to_the_whole_bundle() {
    let bomb = zstd::encode_all(&[0; 1 << 20][..], 1).unwrap().repeat(50_000);
    let for_another_base =
        delta::make(&ALICE.sign(&LARGE), &ALICE.sign(&with_epoch(&LARGE, 9))).unwrap();
    let to_a_rollback = delta::make(&epoch(5), &epoch(4)).unwrap();
    for bad in [bomb, for_another_base, to_a_rollback, b"noise".to_vec()] {
        let only_bad = bad.clone();
        fails_and_recovers(
            from(&[&Mock::new(move |_, stream| send(stream, 200, &only_bad))]),
            "not a Mockingbird bundle",
        );
        let (client, good) = (Client::holding(&SMALL), epoch(6));
        let mirror = Mock::new(move |path, stream| {
            send(stream, 200, if path == "/v1/bundle" { &good } else { &bad })
        });
        refresh(&client, from(&[&mirror])).unwrap();
        assert_eq!((client.epoch(), mirror.count()), (Some(6), 2));
    }
}

#[test]
fn a_delta_that_a_cache_has_kept_does_not_hide_a_newer_bundle_for_long() {
    let (mut client, newer) = (Client::holding(&SMALL), epoch(6));
    let kept = delta::make(&epoch(5), &epoch(5)).unwrap();
    let mirror = Mock::new(move |path, stream| {
        send(stream, 200, if path == "/v1/bundle" { &newer } else { &kept })
    });
    refresh(&client, from(&[&mirror])).unwrap();
    assert_eq!((client.epoch(), mirror.count()), (Some(5), 1));
    let late = UnixTime(SMALL.manifest.validity.valid_until.0 - DAY.as_secs());
    client.directory = client.directory.with_clock(Arc::new(move || late));
    refresh(&client, from(&[&mirror])).unwrap();
    assert_eq!(client.epoch(), Some(6));
}

#[test]
fn an_endless_body_is_cut_off() {
    let endless = Mock::new(|_, stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        (0..1_024).try_for_each(|_| stream.write_all(&[0; 1 << 16]))
    });
    fails_and_recovers(from(&[&endless]), "larger than the limit");
    let boastful = Mock::new(|_, stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 999999999999\r\n\r\n")
    });
    fails_and_recovers(from(&[&boastful]), "larger than the limit");
}

#[test]
fn a_slow_drip_is_given_up() {
    for start in ["HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 200 OK\r\nx-long: "] {
        let drip = Mock::new(move |_, stream| {
            stream.write_all(start.as_bytes())?;
            (0..3_000).try_for_each(|_| {
                stream.write_all(b"x").inspect(|()| std::thread::sleep(Duration::from_millis(20)))
            })
        });
        fails_and_recovers(from(&[&drip]).with_patience(Duration::from_millis(300)), "too slow");
    }
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Mock::serving(epoch(6));
    let answer = format!(
        "HTTP/1.1 302 Found\r\nlocation: {}/v1/bundle\r\ncontent-length: 0\r\n\r\n",
        elsewhere.url()
    );
    fails_and_recovers(
        from(&[&Mock::new(move |_, stream| stream.write_all(answer.as_bytes()))]),
        "redirect",
    );
    assert_eq!(elsewhere.count(), 0);
}

#[test]
fn a_proxy_resolves_the_name_and_is_never_bypassed() {
    let (asked, bundle) = (Arc::new(Mutex::new(Vec::new())), epoch(6));
    let names = asked.clone();
    // RFC 1928 and RFC 1929.
    let socks = move |stream: &mut std::net::TcpStream| {
        let mut reader = stream.try_clone()?;
        let mut field = |skip: usize| -> std::io::Result<Vec<u8>> {
            let mut head = vec![0; skip + 1];
            reader.read_exact(&mut head)?;
            let mut field = vec![0; head[skip].into()];
            reader.read_exact(&mut field).map(|()| field)
        };
        field(1)?;
        stream.write_all(&[5, 2])?;
        field(1).and_then(|_| field(0))?;
        stream.write_all(&[1, 0])?;
        names.lock().unwrap().push(String::from_utf8(field(4)?).unwrap());
        stream.read_exact(&mut [0; 2])?;
        stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
    };
    let proxy = Mock::after(socks, move |_, stream| send(stream, 200, &bundle));
    let client = Client::trusting(ALICE.trust());
    refresh(&client, Fetcher::new(["http://mirror.invalid"], Route::Socks(proxy.address)).unwrap())
        .unwrap();
    assert_eq!(*asked.lock().unwrap(), ["mirror.invalid"]);
    assert_eq!(
        *proxy.requests.lock().unwrap(),
        ["GET /v1/bundle HTTP/1.1\nhost: mirror.invalid\naccept-encoding: identity"]
    );

    let (mirror, broken_proxy) =
        (Mock::serving(epoch(6)), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = broken_proxy.local_addr().unwrap();
    std::thread::spawn(move || broken_proxy.incoming().for_each(drop));
    fails_and_recovers(Fetcher::new([mirror.url()], Route::Socks(address)).unwrap(), "SOCKS proxy");
    assert_eq!(mirror.count(), 0);
}

#[test]
fn a_callers_dialer_is_given_the_name_and_carries_the_request() {
    let (client, mirror) = (Client::trusting(ALICE.trust()), Mock::serving(epoch(6)));
    let address = mirror.address;
    let dialer = Dialer::new(move |host, port| {
        assert_eq!((&*host, port), ("mirror.onion", 81));
        tokio::net::TcpStream::connect(address)
    });
    let fetcher = Fetcher::new(["http://mirror.onion:81"], Route::Dialer(dialer));
    refresh(&client, fetcher.unwrap()).unwrap();
    assert_eq!((client.epoch(), mirror.count()), (Some(6), 1));
}

#[test]
fn the_obvious_way_to_load_a_bundle_refuses_a_rollback() {
    let (mut history, trust) = (Default::default(), ALICE.trust());
    let mut load =
        |number| mockingbird_client::Bundle::load(&mut history, &epoch(number), &trust, *START);
    assert!(load(5).is_ok() && load(6).is_ok());
    assert_says(load(5).unwrap_err(), "rollback");
}

#[test]
fn the_background_refresh_fetches_at_the_start_and_not_for_a_visit() {
    let (client, mirror) = (Client::trusting(ALICE.trust()), Mock::serving(epoch(6)));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.spawn(
        client.directory.clone().keep_fresh(from(&[&mirror]), |outcome| assert!(outcome.is_ok())),
    );
    eventually("it has a bundle", || client.epoch() == Some(6));
    (0..1_000).for_each(|_| drop(client.directory.plan("site1.example").unwrap()));
    assert_eq!(mirror.count(), 1);
}
