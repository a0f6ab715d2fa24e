//! `defend` and `audit`.

use mockingbird_replay::Session;
use mockingbird_schema::{Micros, Trace};
use mockingbird_traces::{Visit, synthetic};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde_json::Value;

use crate::support::assert_says;
use crate::support::authority::{ALICE, LARGE, START};
use crate::support::sandbox::Sandbox;

pub(crate) const BUNDLE: &str = "--bundle bundle --trust trust.toml";

pub(crate) fn sandbox_with(visits: &[Visit]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("bundle", ALICE.sign(&LARGE));
    sandbox.write("trust.toml", ALICE.trust().to_string());
    sandbox.write_visits("traces", visits);
    sandbox
}

#[test]
fn defend_keeps_every_real_cell_and_sends_none_early() {
    let mut visits = [synthetic::open_world(2, *START), synthetic::visits(3, 2, *START)].concat();
    visits[2].trace = Trace::new(visits[2].trace[..3].to_vec());
    visits[3].trace = Trace::new(
        visits[3].trace.iter().copied().skip_while(|cell| cell.direction().sign() == 1).collect(),
    );
    let sandbox = sandbox_with(&visits);
    let mut outputs = Vec::new();
    for options in [
        "",
        "--replay causal",
        "--idle",
        "--profile paper",
        "--profile paper --replay causal --idle",
        "--profile paper --oracle",
        "",
    ] {
        sandbox.run(&format!("defend traces {BUNDLE} --out out --seed 1 {options}"));
        assert!(sandbox.files("out").keys().eq(sandbox.files("traces").keys()));
        for visit in &visits {
            let text = sandbox.text(&format!("out/{}", visit.name));
            let rows: Vec<Vec<&str>> =
                text.lines().map(|line| line.split('\t').collect()).collect();
            let time = |row: &Vec<&str>| Micros::from_secs_f64(row[0].parse().unwrap());
            assert!(
                rows.iter().map(time).is_sorted()
                    && rows.iter().all(|row| ["r", "d"].contains(&row[2]))
            );
            for sign in [1, -1] {
                let sent: Vec<_> = rows
                    .iter()
                    .filter(|row| row[1..] == [&sign.to_string()[..], "r"])
                    .map(time)
                    .collect();
                let recorded: Vec<_> =
                    visit.trace.iter().filter(|cell| cell.direction().sign() == sign).collect();
                assert_eq!(sent.len(), recorded.len(), "{options}: {}", visit.name);
                assert!(sent.iter().zip(recorded).all(|(&sent, cell)| sent >= cell.time()));
            }
        }
        outputs.push(sandbox.files("out"));
    }
    assert!(outputs.pop().unwrap() == outputs[0], "one seed gives one result");
    assert_eq!(outputs.iter().collect::<std::collections::HashSet<_>>().len(), 6);

    let recordings = sandbox.files("traces");
    sandbox.fails(&format!("defend traces {BUNDLE} --out traces"), "not a defended trace");
    sandbox.fails(&format!("defend traces {BUNDLE} --out out --oracle"), "--profile paper");
    assert!(sandbox.files("traces") == recordings);
}

fn top1(report: &Value, defense: &str, attacker: &str) -> f64 {
    let find = |list: &'_ Value, key: &str, name: &str| {
        list.as_array().unwrap().iter().find(|item| item[key] == name).unwrap().clone()
    };
    find(&find(&report["defenses"], "name", defense)["attacks"], "attacker", attacker)["top1"]
        .as_f64()
        .unwrap()
}

#[test]
fn the_lookup_breaks_the_deployed_paper_profile_and_fails_against_flock() {
    let mut visits =
        [synthetic::open_world(120, *START), synthetic::visits(50, 26, *START)].concat();
    visits.retain(|visit| visit.number >= if visit.site.is_some() { 10 } else { 20 });
    let sandbox = sandbox_with(&visits);
    let report = sandbox.json(&format!(
        "audit traces {BUNDLE} --only paper,flock,flock-session --repeats 2 --json --html page.html"
    ));
    assert_eq!((&report["unseen_visits"], &report["unseen_open_world"]), (&200.into(), &25.into()));
    assert_eq!(report["warnings"], serde_json::json!([]));
    assert!(top1(&report, "none", "forest") > 0.9 && top1(&report, "none", "burst_network") > 0.9);
    // Chance is 0.02. Synthetic pages are short, and leave the lookup less to go on than real ones.
    assert!(top1(&report, "paper", "lookup") > 0.35);
    assert!(top1(&report, "flock", "lookup") < 0.08);
    // The decisions are all that the wire gives away, so seeing more of it must not help.
    let estimate = top1(&report, "flock", "decisions");
    assert!(
        estimate < 0.4
            && top1(&report, "flock", "forest").max(top1(&report, "flock", "burst_network"))
                < estimate + 0.06
    );
    let in_session =
        ["decisions", "forest"].map(|attacker| top1(&report, "flock-session", attacker));
    assert!(
        in_session[0] > 0.02 && in_session[0].max(in_session[1]) < estimate + 0.06,
        "{in_session:?}"
    );

    let page = sandbox.text("page.html");
    assert_eq!(page.matches("<svg").count(), 2);
    let named = |row: usize| 100.0 * report["defenses"][row]["site_named"].as_f64().unwrap() as f32;
    assert_says(
        &page,
        &format!("With flock, the best attacker names the site in {:.0}%", named(2)),
    );
    assert_says(
        &page,
        &format!("no defense, the best attacker names the site in {:.0}%", named(0)),
    );
    // Four unseen visits a site leave that column empty.
    assert!(page.contains("<th>Precision") && !page.contains("Five visits"));
    assert!(!page.contains("src=") && !page.contains("href="));
}

#[test]
fn audit_says_when_the_bundle_has_seen_the_visits() {
    let sandbox = sandbox_with(&synthetic::visits(3, 10, *START));
    let tables = sandbox.run(&format!("audit traces {BUNDLE}"));
    assert_says(&tables, "also used to build the bundle: they include about 100%");
    assert_says(&tables, "flock-session");
    assert!(!tables.contains("Precision"), "there is no open world");
    sandbox.write_visits("few", &synthetic::visits(1, 10, *START));
    sandbox.fails(&format!("audit few {BUNDLE}"), "two sites");
}

#[test]
fn audit_says_when_its_control_is_near_chance() {
    let mut visits = synthetic::visits(10, 12, *START);
    let mut traces: Vec<_> = visits.iter().map(|visit| visit.trace.clone()).collect();
    traces.shuffle(&mut StdRng::seed_from_u64(1));
    visits.iter_mut().zip(traces).for_each(|(visit, trace)| visit.trace = trace);
    assert_says(
        sandbox_with(&visits).run(&format!("audit traces {BUNDLE} --only none")),
        "near chance",
    );
}

#[test]
fn defend_takes_a_whole_session_at_the_level_that_is_asked_for() {
    let mut visits = synthetic::visits(14, 1, *START);
    let session =
        Session::new(visits.iter().map(|visit| &visit.trace), &mut StdRng::seed_from_u64(1));
    visits[0].trace = session.trace().clone();
    let sandbox = sandbox_with(&visits[..1]);
    let [light, fast] = ["light", "fast"].map(|level| {
        sandbox.run(&format!(
            "defend traces {BUNDLE} --out out --replay causal --idle --level {level}"
        ));
        let wire = sandbox.text(&format!("out/{}", visits[0].name));
        assert_eq!(wire.matches("\tr\n").count(), session.trace().len());
        wire.lines().count()
    });
    assert!(light < fast);
}
