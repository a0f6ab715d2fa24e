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
    assert!(bare["attacks"].as_object().unwrap().keys().eq(["burst_network", "forest", "lookup"]));
    assert!(top(&bare)[0] > 0.9);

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
fn a_trial_that_cannot_run_says_why() {
    let sandbox = sandbox_with(&synthetic::visits(2, 4, *START));
    for (options, cause) in [
        ("--defense front:rate=2", "no key `rate`"),
        ("--defense front --attackers decisions", "only to flock and even"),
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
