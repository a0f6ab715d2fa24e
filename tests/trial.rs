//! `trial`.

use mockingbird_traces::{Visit, synthetic};
use serde_json::{Value, json};

use crate::audit::{BUNDLE, sandbox_with};
use crate::support::authority::START;
use crate::support::sandbox::Sandbox;

const CUT: &str = "--attack-from 10 --unseen-from 16";

fn sandbox() -> Sandbox {
    sandbox_with(&[synthetic::open_world(8, *START), synthetic::visits(12, 20, *START)].concat())
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_trial_attacks_and_exports_the_visits_of_its_cut() {
    let sandbox = sandbox();
    let trial = |options: &str| sandbox.json(&format!("trial traces {BUNDLE} {CUT} {options}"));
    let top = |trial: &Value| -> Vec<f64> {
        trial["attacks"]["forest"]["top"].as_array().unwrap().iter().map(number).collect()
    };
    let bare = trial("--defense none");
    assert_eq!((&bare["sites"], &bare["unseen"]), (&json!(12), &json!(48)));
    assert_eq!((number(&bare["extra_cells"]), number(&bare["extra_time"])), (0.0, 0.0));
    let attackers = ["burst_network", "forest", "lookup", "windows"];
    assert!(bare["attacks"].as_object().unwrap().keys().eq(attackers));
    assert!(top(&bare)[0] > 0.9 && number(&bare["attacks"]["windows"]["top"][0]) > 0.6);

    // Every visit then has the same wire, which leaves the attacker to guess.
    let sealed = trial("--defense tamaraw:in=5,multiple=4000 --attackers forest");
    assert_eq!(top(&sealed).len(), 10);
    assert!((1..).zip(top(&sealed)).all(|(k, top)| (top - f64::from(k) / 12.0).abs() < 1e-6));

    let options = "--defense front:cells=9000,window=1 --attackers none --repeats 3 --export out";
    assert_eq!(trial(options)["attacks"], json!({}));
    let files = sandbox.files("out");
    let read = |part| mockingbird_traces::read(&sandbox.path(&format!("out/{part}.npz"))).unwrap();
    let [training, unseen]: [Vec<Visit>; 2] = ["training", "unseen"].map(read);
    assert_eq!((training.len(), unseen.len()), (3 * 6 * 12, 4 * 12));
    assert!(training.iter().all(|visit| (10..16).contains(&visit.number) && visit.site.is_some()));
    assert!(unseen.iter().all(|visit| visit.number >= 16));
    assert!(training.windows(2).all(|pair| pair[0].trace != pair[1].trace));
    assert_eq!(training.iter().map(|visit| visit.trace.len()).max(), Some(10_000));
    trial(options);
    assert!(sandbox.files("out") == files, "one seed gives one result");
}

#[test]
fn every_setting_has_a_cost_of_its_own_and_says_how_delay_is_modelled() {
    let sandbox = sandbox();
    let mut costs = Vec::new();
    for (spec, delay_model) in [
        ("none:duplex=half", "causal"),
        ("oracle", "none"),
        ("oracle:case=2", "none"),
        ("oracle:alpha=1", "none"),
        ("oracle:steps=5", "none"),
        ("oracle:pool=8", "none"),
        ("oracle:detector=weak", "none"),
        ("oracle:duplex=half,case=2", "causal"),
        ("paper", "recorded"),
        ("paper:steps=5", "recorded"),
        ("flock", "recorded"),
        ("flock:replay=causal,idle=true", "causal"),
        ("flock:level=fast", "recorded"),
        ("flock:session=true", "causal"),
        ("even", "recorded"),
        ("wtf-pad", "none"),
        ("walkie-talkie", "causal"),
        ("walkie-talkie:recording=earlier", "causal"),
        ("tamaraw:replay=causal", "causal"),
        ("front", "none"),
        ("regulator", "recorded"),
        ("tamaraw:replay=causal,idle=true", "causal"),
        ("tamaraw:session=true", "causal"),
        ("adaptive-tamaraw:set=3,session=true", "causal"),
        ("palette:set=3", "recorded"),
        ("palette:set=3,session=true", "causal"),
        ("front:session=true", "none"),
        ("none:session=true", "none"),
    ] {
        let trial =
            sandbox.json(&format!("trial traces {BUNDLE} {CUT} --attackers none --defense {spec}"));
        assert_eq!((&trial["defense"], &trial["delay_model"]), (&json!(spec), &json!(delay_model)));
        let cost = (number(&trial["extra_cells"]), number(&trial["extra_time"]));
        assert_eq!(cost.1 == 0.0, delay_model == "none", "{spec}");
        assert!(!costs.contains(&cost), "{spec} changed nothing");
        costs.push(cost);
    }
}

#[test]
fn a_rival_is_tuned_to_a_levels_costs_without_the_attackers_visits() {
    let sandbox = sandbox();
    let trial = |options: &str| {
        sandbox.json(&format!("trial traces {BUNDLE} {CUT} --attackers none --defense {options}"))
    };
    let tune = |level: &str| trial(&format!("front:idle=true,quiet=2 --tune-to {level}"));
    for level in ["light", "fast"] {
        let ours = trial(&format!("flock:replay=causal,idle=true,level={level}"));
        let tuned = tune(level);
        let share = number(&tuned["extra_cells"]) / number(&ours["extra_cells"]);
        assert!((0.6..1.3).contains(&share), "{tuned} against {ours}");
        assert_eq!(trial(tuned["defense"].as_str().unwrap()), tuned);
    }
    let before = tune("light");
    let mut later = synthetic::visits(12, 20, *START);
    later.retain(|visit| visit.number >= 10);
    later.iter_mut().for_each(|visit| visit.trace = synthetic::load(77, visit.number));
    sandbox.write_visits("traces", &later);
    let after = tune("light");
    assert!(after["defense"] == before["defense"] && after["extra_cells"] != before["extra_cells"]);
}

#[test]
fn a_trial_that_cannot_run_says_why() {
    let sandbox = sandbox_with(&synthetic::visits(2, 4, *START));
    for (options, cause) in [
        ("--defense front:rate=2", "no key `rate`"),
        ("--defense front --attackers decisions", "starts and stops"),
        ("--defense none --tune-to fast", "no setting left"),
        ("--defense front --tune-to fast --attack-from 1", "four visits"),
        ("--defense none --unseen-from 4", "two sites"),
        ("--defense none --attack-from 2 --unseen-from 2", "no visit is left"),
        ("--defense oracle:case=2,duplex=half", "open-world visits"),
        ("--defense none --export bundle/out", "bundle/out"),
    ] {
        sandbox.fails(&format!("trial traces {BUNDLE} {options}"), cause);
    }
    sandbox.write("traces/site0.example-9", "0\t1\n".repeat(60));
    sandbox.fails(&format!("trial traces {BUNDLE} --defense tamaraw"), "has no timing");
}
