//! A defense and its setting, as `NAME` or `NAME:key=value,key=value`.

use std::fmt;
use std::str::FromStr;

use mockingbird_client::{Duplex, Level, PlanOptions, Targets};
use mockingbird_replay::{Hints, Model};
use mockingbird_schema::{Micros, Trace};
use mockingbird_traces::Visit;
use serde::Serialize;

use super::keys::{Keys, SpecError};
use crate::rivals::{Front, Pairing, Recording, Regulator, Tamaraw, WalkieTalkie, half_duplex};
use crate::{Defense, Shaping};

/// A defense and its setting. It parses from, and displays as, the text that `docs/rivals.md` gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    text: String,
    pub(super) kind: Kind,
    pub(super) options: PlanOptions,
    pub(super) walk: WalkChanges,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Ours(Defense),
    WtfPad { intensity: f64 },
    WalkieTalkie(WalkieTalkie),
    Tamaraw(Tamaraw),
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
    pub const NAMES: [&str; 10] = [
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
    ];

    pub(super) fn delay_model(&self) -> DelayModel {
        match self.kind {
            Kind::Ours(Defense::Browsing(_)) => DelayModel::Causal,
            Kind::Ours(Defense::Molded(_, model, _) | Defense::Paper(model))
            | Kind::Tamaraw(Tamaraw { model, .. })
            | Kind::Regulator(Regulator { model, .. }) => match model {
                Model::Recorded => DelayModel::Recorded,
                Model::Causal => DelayModel::Causal,
            },
            _ if self.is_half_duplex() => DelayModel::Causal,
            _ => DelayModel::None,
        }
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

    pub(super) fn is_paced(&self) -> bool {
        matches!(self.kind, Kind::Ours(defense) if defense.is_paced())
    }

    pub(super) fn group(&self) -> usize {
        if let Kind::Ours(defense) = self.kind { defense.group() } else { 1 }
    }

    pub(super) fn is_random(&self) -> bool {
        match self.kind {
            Kind::Ours(Defense::None) | Kind::Tamaraw(_) => false,
            Kind::WalkieTalkie(walkie_talkie) => walkie_talkie.recording == Recording::Earlier,
            _ => true,
        }
    }

    pub(super) fn walks(&self) -> bool {
        matches!(self.kind, Kind::Ours(defense) if defense != Defense::None)
    }

    pub(super) fn needs_timing(&self) -> bool {
        self.is_half_duplex() || self.is_paced() || !matches!(self.kind, Kind::Ours(_))
    }
}

impl FromStr for Spec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let (name, list) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
        let mut keys = Keys::parse(list)?;
        let kind = kind(name, &mut keys)?;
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
            Kind::Ours(Defense::Browsing(_)) => Duplex::Full,
            Kind::WalkieTalkie(_) => keys.choice("duplex", [("half", Duplex::Half)])?,
            _ => keys.choice("duplex", [("full", Duplex::Full), ("half", Duplex::Half)])?,
        };
        keys.finish()?;
        Ok(Self { text: text.into(), kind, options, walk })
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A rival's defaults are its published ones.
fn kind(name: &str, keys: &mut Keys<'_>) -> Result<Kind, SpecError> {
    Ok(match name {
        "none" => Kind::Ours(Defense::None),
        "oracle" => Kind::Ours(Defense::Oracle),
        "paper" => Kind::Ours(Defense::Paper(model(keys)?)),
        "flock" => molded(Shaping::Walk, keys)?,
        "even" => molded(Shaping::Even, keys)?,
        "wtf-pad" => {
            Kind::WtfPad { intensity: keys.number("intensity", 0.01..=20.0)?.unwrap_or(1.0) }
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
        "tamaraw" => {
            let outgoing = keys.number("out", 0.5..=1_000.0)?.unwrap_or(40.0);
            let incoming = keys.number("in", 0.5..=1_000.0)?.unwrap_or(12.0);
            Kind::Tamaraw(Tamaraw {
                gaps: [outgoing, incoming].map(|millis| Micros::from_secs_f64(millis / 1e3)),
                multiple: keys.number("multiple", 1..=100_000)?.unwrap_or(100),
                model: model(keys)?,
            })
        }
        "front" => {
            let most_dummies = keys.number("cells", 1..=100_000)?.unwrap_or(1_700);
            let longest: f64 = keys.number("window", 0.01..=600.0)?.unwrap_or(14.0);
            let shortest = keys.number("min-window", 0.01..=longest)?.unwrap_or(longest.min(1.0));
            Kind::Front(Front { most_dummies, windows: [shortest, longest] })
        }
        "regulator" => Kind::Regulator(Regulator {
            rate: keys.number("rate", 1.0..=10_000.0)?.unwrap_or(277.0),
            budget: keys.number("budget", 0..=100_000)?.unwrap_or(3_550),
            decay: keys.number("decay", 0.01..=1.0)?.unwrap_or(0.94),
            threshold: keys.number("threshold", 0.01..=100.0)?.unwrap_or(3.55),
            ratio: keys.number("ratio", 1.0..=100.0)?.unwrap_or(3.95),
            cap: Micros::from_secs_f64(keys.number("cap", 0.0..=60.0)?.unwrap_or(1.77)),
            model: model(keys)?,
        }),
        _ => return Err(SpecError::Name(name.into())),
    })
}

fn molded(shaping: Shaping, keys: &mut Keys<'_>) -> Result<Kind, SpecError> {
    if keys.choice("session", [("false", false), ("true", true)])? {
        return Ok(Kind::Ours(Defense::Browsing(shaping)));
    }
    let model = model(keys)?;
    let hints = keys.choice("idle", [("false", Hints::Announced), ("true", Hints::None)])?;
    Ok(Kind::Ours(Defense::Molded(shaping, model, hints)))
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
        assert_eq!(spec.kind, Kind::Tamaraw(Tamaraw { gaps, multiple: 100, model: Model::Causal }));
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
            ("front:rate=1", "it has cells, window, min-window, duplex"),
            ("front:cells=1.5", "a whole number from 1 to 100000"),
            ("front:window=2,min-window=3", "a number from 0.01 to 2"),
            ("tamaraw:in=0", "from 0.5"),
            ("regulator:rate=NaN", "from 1"),
            ("flock:alpha=5", "no key `alpha`"),
            ("walkie-talkie:duplex=full", "must be half"),
        ] {
            let error = spec.parse::<Spec>().unwrap_err().to_string();
            assert!(error.contains(says), "{spec}: {error}");
        }
    }
}
