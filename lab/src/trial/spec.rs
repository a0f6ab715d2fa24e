//! A defense and its setting, as `NAME` or `NAME:key=value,key=value`.

use std::fmt;
use std::str::FromStr;

use mockingbird_client::{Duplex, Level, PlanOptions, Targets};
use mockingbird_replay::{Hints, Model, Session};
use mockingbird_schema::{Micros, Trace};
use mockingbird_traces::Visit;
use serde::Serialize;

use super::keys::{Keys, Knob, SpecError};
use crate::rivals::{
    AdaptiveTamaraw, Front, Pairing, Palette, Recording, Regulator, Rules, Tamaraw, WalkieTalkie,
    half_duplex,
};
use crate::{Defense, Shaping};

const BOOLEANS: [(&str, bool); 2] = [("false", false), ("true", true)];

/// A defense and its setting. It parses from, and displays as, the text that `docs/rivals.md` gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    text: String,
    pub(super) kind: Kind,
    pub(super) in_sessions: bool,
    pub(super) options: PlanOptions,
    pub(super) walk: WalkChanges,
    /// The settings that the text leaves to their defaults.
    pub(super) knobs: Vec<Knob>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Ours(Defense),
    WalkieTalkie(WalkieTalkie),
    Rival(Rival, Rules),
}

/// A defense that can run without being told of a page's end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rival {
    WtfPad { intensity: f64 },
    Tamaraw(Tamaraw),
    AdaptiveTamaraw(AdaptiveTamaraw),
    Palette(Palette),
    Front(Front),
    Regulator(Regulator),
}

/// What to walk by in place of the bundle's own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct WalkChanges {
    pub(super) alpha: Option<f32>,
    pub(super) steps: Option<u32>,
    pub(super) pool: Option<u32>,
    pub(super) weak_detector: bool,
}

/// When a real cell is ready to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DelayModel {
    /// The question does not arise, since no cell is held back.
    None,
    /// At its recorded time.
    Recorded,
    /// Later by the delay of the cell that it depended on.
    Causal,
}

impl Spec {
    /// The names of the defenses.
    pub const NAMES: [&str; 12] = [
        "none",
        "oracle",
        "paper",
        "flock",
        "even",
        "wtf-pad",
        "walkie-talkie",
        "tamaraw",
        "front",
        "regulator",
        "palette",
        "adaptive-tamaraw",
    ];

    pub(super) fn delay_model(&self) -> DelayModel {
        let model = match self.kind {
            Kind::Ours(Defense::Browsing(_)) => Model::Causal,
            Kind::Ours(Defense::Molded(_, model, _) | Defense::Paper(model)) => model,
            Kind::Rival(_, rules) if self.decides() => rules.model,
            _ if self.is_half_duplex() => Model::Causal,
            _ => return DelayModel::None,
        };
        if model == Model::Causal { DelayModel::Causal } else { DelayModel::Recorded }
    }

    /// `visit` as the defense would meet it.
    pub(super) fn trace_of(&self, visit: &Visit) -> Trace {
        if self.is_half_duplex() { half_duplex(&visit.trace) } else { visit.trace.clone() }
    }

    pub(super) fn is_half_duplex(&self) -> bool {
        self.options.duplex == Duplex::Half
    }

    pub(super) fn is_oracle(&self) -> bool {
        self.kind == Kind::Ours(Defense::Oracle)
    }

    /// Whether it holds cells back, and starts and stops by decisions that show.
    pub(super) fn decides(&self) -> bool {
        match self.kind {
            Kind::Ours(defense) => defense.is_paced(),
            Kind::WalkieTalkie(_) | Kind::Rival(Rival::WtfPad { .. } | Rival::Front(_), _) => false,
            Kind::Rival(..) => true,
        }
    }

    pub(super) fn group(&self) -> usize {
        if self.in_sessions { Session::VISITS } else { 1 }
    }

    pub(super) fn is_random(&self) -> bool {
        match self.kind {
            Kind::Ours(Defense::None)
            | Kind::Rival(Rival::Tamaraw(_) | Rival::AdaptiveTamaraw(_), _) => self.in_sessions,
            Kind::WalkieTalkie(walkie_talkie) => walkie_talkie.recording == Recording::Earlier,
            _ => true,
        }
    }

    pub(super) fn walks(&self) -> bool {
        matches!(self.kind, Kind::Ours(defense) if defense != Defense::None)
    }

    pub(super) fn needs_timing(&self) -> bool {
        self.is_half_duplex()
            || self.in_sessions
            || self.decides()
            || !matches!(self.kind, Kind::Ours(_))
    }
}

impl FromStr for Spec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let (name, list) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
        let mut keys = Keys::parse(list)?;
        let is_single = matches!(name, "oracle" | "paper" | "walkie-talkie");
        let in_sessions = !is_single && keys.choice("session", BOOLEANS)?;
        let kind = kind(name, in_sessions, &mut keys)?;
        let (mut options, mut walk) = (PlanOptions::default(), WalkChanges::default());
        if matches!(name, "oracle" | "paper") {
            let cases = [("1", Targets::Listed), ("2", Targets::OpenWorld)];
            options.targets = keys.choice("case", cases)?;
            // The bounds that a client holds a bundle to.
            walk.alpha = keys.number("alpha", 0.01..=20.0)?;
            walk.steps = keys.number("steps", 1..=1_000)?;
            walk.pool = keys.number("pool", 1..=32)?;
            walk.weak_detector = keys.choice("detector", [("bundle", false), ("weak", true)])?;
        }
        if matches!(name, "flock" | "even") {
            let [light, balanced, strong, fast] = Level::ALL.map(Some);
            let levels = [
                ("default", None),
                ("light", light),
                ("balanced", balanced),
                ("strong", strong),
                ("fast", fast),
            ];
            options.level = keys.choice("level", levels)?;
        }
        options.duplex = match kind {
            _ if in_sessions => Duplex::Full,
            Kind::WalkieTalkie(_) => keys.choice("duplex", [("half", Duplex::Half)])?,
            _ => keys.choice("duplex", [("full", Duplex::Full), ("half", Duplex::Half)])?,
        };
        let knobs = keys.finish()?;
        Ok(Self { text: text.into(), kind, in_sessions, options, walk, knobs })
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn kind(name: &str, in_sessions: bool, keys: &mut Keys<'_>) -> Result<Kind, SpecError> {
    Ok(match name {
        "none" => Kind::Ours(Defense::None),
        "oracle" => Kind::Ours(Defense::Oracle),
        "paper" => Kind::Ours(Defense::Paper(model(keys)?)),
        "flock" | "even" => {
            let shaping = if name == "flock" { Shaping::Walk } else { Shaping::Even };
            let (model, hints) = replay(in_sessions, keys)?;
            let alone = Defense::Molded(shaping, model, hints);
            Kind::Ours(if in_sessions { Defense::Browsing(shaping) } else { alone })
        }
        "walkie-talkie" => Kind::WalkieTalkie(WalkieTalkie {
            decoys: keys.number("decoys", 1..=99)?.unwrap_or(1),
            pairing: keys
                .choice("pairing", [("similar", Pairing::Similar), ("random", Pairing::Random)])?,
            recording: keys.choice(
                "recording",
                [("twin", Recording::Twin), ("earlier", Recording::Earlier)],
            )?,
        }),
        _ => {
            let rival = rival(name, keys)?;
            let (model, hints) = replay(in_sessions, keys)?;
            // Palette ends by a rule of its own.
            let waits = hints == Hints::None && !matches!(rival, Rival::Palette(_));
            let quiet = waits.then(|| keys.setting("quiet", 0.05..=60.0, 4.0)).transpose()?;
            Kind::Rival(rival, Rules { model, quiet: quiet.map(Micros::from_secs_f64) })
        }
    })
}

/// A rival's defaults are its published ones.
fn rival(name: &str, keys: &mut Keys<'_>) -> Result<Rival, SpecError> {
    Ok(match name {
        "wtf-pad" => Rival::WtfPad { intensity: keys.setting("intensity", 0.01..=20.0, 1.0)? },
        "tamaraw" => Rival::Tamaraw(tamaraw(keys)?),
        "adaptive-tamaraw" => Rival::AdaptiveTamaraw(AdaptiveTamaraw {
            global: tamaraw(keys)?,
            set_size: keys.count("set", 2..=1_000, 7)? as usize,
            confidence: keys.number("confidence", 0.0..=1.0)?.unwrap_or(0.9),
            price: keys.setting("price", 0.1..=100.0, 1.0)?,
        }),
        "palette" => Rival::Palette(Palette {
            set_size: keys.count("set", 2..=1_000, 30)? as usize,
            slot: Micros::from_secs_f64(keys.setting("slot", 10.0..=500.0, 80.0)? / 1e3),
            sampling: keys.setting("sampling", 0.01..=1.0, 0.16)?,
            patience: keys.count("patience", 1..=1_000, 45)? as usize,
            tail: keys.count("tail", 1..=1_000, 20)? as usize,
            scale: keys.setting("scale", 0.1..=40.0, 4.0)?,
        }),
        "front" => {
            let most_dummies = keys.count("cells", 1..=100_000, 1_700)?;
            let longest = keys.setting("window", 0.01..=600.0, 14.0)?;
            let shortest = keys.setting("min-window", 0.01..=longest, longest.min(1.0))?;
            Rival::Front(Front { most_dummies, windows: [shortest, longest] })
        }
        "regulator" => Rival::Regulator(Regulator {
            rate: keys.setting("rate", 1.0..=10_000.0, 277.0)?,
            budget: keys.count("budget", 0..=100_000, 3_550)?,
            decay: keys.setting("decay", 0.01..=1.0, 0.94)?,
            threshold: keys.setting("threshold", 0.01..=100.0, 3.55)?,
            ratio: keys.setting("ratio", 1.0..=100.0, 3.95)?,
            cap: Micros::from_secs_f64(keys.setting("cap", 0.0..=60.0, 1.77)?),
        }),
        _ => return Err(SpecError::Name(name.into())),
    })
}

fn tamaraw(keys: &mut Keys<'_>) -> Result<Tamaraw, SpecError> {
    let outgoing = keys.setting("out", 0.5..=1_000.0, 40.0)?;
    let incoming = keys.setting("in", 0.5..=1_000.0, 12.0)?;
    Ok(Tamaraw {
        gaps: [outgoing, incoming].map(|millis| Micros::from_secs_f64(millis / 1e3)),
        multiple: keys.count("multiple", 1..=100_000, 100)?.into(),
    })
}

/// A session is always causal, with nothing announced.
fn replay(in_sessions: bool, keys: &mut Keys<'_>) -> Result<(Model, Hints), SpecError> {
    if in_sessions {
        return Ok((Model::Causal, Hints::None));
    }
    let model = model(keys)?;
    Ok((model, if keys.choice("idle", BOOLEANS)? { Hints::None } else { Hints::Announced }))
}

fn model(keys: &mut Keys<'_>) -> Result<Model, SpecError> {
    keys.choice("replay", [("recorded", Model::Recorded), ("causal", Model::Causal)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_defense_parses_alone_and_in_half_duplex() {
        for name in Spec::NAMES {
            assert_eq!(name.parse::<Spec>().unwrap().is_half_duplex(), name == "walkie-talkie");
            let half: Spec = format!("{name}:duplex=half").parse().unwrap();
            assert!(half.is_half_duplex() && half.delay_model() != DelayModel::None);
        }
    }

    #[test]
    fn keys_reach_their_own_parameters() {
        let spec: Spec = "tamaraw:in=2.5,replay=causal,out=30".parse().unwrap();
        let gaps = [Micros(30_000), Micros(2_500)];
        let rules = Rules { model: Model::Causal, quiet: None };
        assert_eq!(spec.kind, Kind::Rival(Rival::Tamaraw(Tamaraw { gaps, multiple: 100 }), rules));
        let spec: Spec = "oracle:case=2,steps=9".parse().unwrap();
        assert_eq!(spec.options.targets, Targets::OpenWorld);
        assert_eq!(spec.walk, WalkChanges { steps: Some(9), ..WalkChanges::default() });
    }

    #[test]
    fn a_bad_spec_says_what_would_do() {
        for (spec, says) in [
            ("buflo", "there are none, oracle"),
            ("front:", "key=value"),
            ("front:cells=1,cells=2", "twice"),
            ("front:rate=1", "cells, window, min-window, replay"),
            ("front:cells=1.5", "a whole number from 1 to 100000"),
            ("front:window=2,min-window=3", "a number from 0.01 to 2"),
            ("tamaraw:in=0", "from 0.5"),
            ("regulator:rate=NaN", "from 1"),
            ("flock:alpha=5", "no key `alpha`"),
            ("tamaraw:quiet=2", "no key `quiet`"),
            ("walkie-talkie:duplex=full", "must be half"),
        ] {
            let error = spec.parse::<Spec>().unwrap_err().to_string();
            assert!(error.contains(says), "{spec}: {error}");
        }
    }
}
