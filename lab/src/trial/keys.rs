//! The `key=value` list of a spec.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// What is wrong with a spec.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SpecError {
    /// The name is not known.
    #[error("there is no defense `{0}`; there are {names}", names = super::Spec::NAMES.join(", "))]
    Name(String),
    /// A part of the list has no `=`.
    #[error("`{0}` is not of the form key=value")]
    Form(String),
    /// A key is given twice.
    #[error("`{0}` is given twice")]
    Repeated(String),
    /// The defense has no such key.
    #[error("this defense has no key `{key}`; it has {known}")]
    Key {
        /// The key given.
        key: String,
        /// The keys that it has.
        known: String,
    },
    /// A value is not allowed.
    #[error("`{key}` must be {allowed}, and is `{value}`")]
    Value {
        /// Its key.
        key: &'static str,
        /// The value given.
        value: String,
        /// What would do.
        allowed: String,
    },
}

/// A setting that tuning may move.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Knob {
    pub(super) key: &'static str,
    pub(super) default: f64,
    pub(super) range: RangeInclusive<f64>,
    pub(super) is_whole: bool,
}

/// A defense takes its keys out one by one, and any that is left is unknown.
pub(super) struct Keys<'a> {
    left: BTreeMap<&'a str, &'a str>,
    known: Vec<&'static str>,
    knobs: Vec<Knob>,
}

impl<'a> Keys<'a> {
    pub(super) fn parse(list: Option<&'a str>) -> Result<Self, SpecError> {
        let mut left = BTreeMap::new();
        for pair in list.into_iter().flat_map(|list| list.split(',')) {
            let (key, value) = pair.split_once('=').ok_or_else(|| SpecError::Form(pair.into()))?;
            if left.insert(key, value).is_some() {
                return Err(SpecError::Repeated(key.into()));
            }
        }
        Ok(Self { left, known: Vec::new(), knobs: Vec::new() })
    }

    pub(super) fn number<T: FromStr + PartialOrd + Display>(
        &mut self,
        key: &'static str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, SpecError> {
        let Some(value) = self.take(key) else { return Ok(None) };
        let number = value.parse().ok().filter(|number| range.contains(number));
        let kind = if "0.5".parse::<T>().is_ok() { "a number" } else { "a whole number" };
        let allowed = format!("{kind} from {} to {}", range.start(), range.end());
        number.map(Some).ok_or_else(|| SpecError::Value { key, value: value.into(), allowed })
    }

    /// A number that is a knob unless it is given.
    pub(super) fn setting(
        &mut self,
        key: &'static str,
        range: RangeInclusive<f64>,
        default: f64,
    ) -> Result<f64, SpecError> {
        let given = self.number(key, range.clone())?;
        self.knobs.extend(given.is_none().then_some(Knob { key, default, range, is_whole: false }));
        Ok(given.unwrap_or(default))
    }

    /// The same for a whole number.
    pub(super) fn count(
        &mut self,
        key: &'static str,
        range: RangeInclusive<u32>,
        default: u32,
    ) -> Result<u32, SpecError> {
        let given = self.number(key, range.clone())?;
        let range = f64::from(*range.start())..=f64::from(*range.end());
        let knob = Knob { key, default: default.into(), range, is_whole: true };
        self.knobs.extend(given.is_none().then_some(knob));
        Ok(given.unwrap_or(default))
    }

    /// The first of `choices` is the default.
    pub(super) fn choice<T: Copy, const N: usize>(
        &mut self,
        key: &'static str,
        choices: [(&str, T); N],
    ) -> Result<T, SpecError> {
        let value = self.take(key).unwrap_or(choices[0].0);
        let chosen = choices.iter().find(|&&(name, _)| name == value);
        let allowed = choices.map(|(name, _)| name).join(" or ");
        chosen.map(|&(_, choice)| choice).ok_or_else(|| SpecError::Value {
            key,
            value: value.into(),
            allowed,
        })
    }

    pub(super) fn finish(self) -> Result<Vec<Knob>, SpecError> {
        match self.left.into_keys().next() {
            Some(key) => Err(SpecError::Key { key: key.into(), known: self.known.join(", ") }),
            None => Ok(self.knobs),
        }
    }

    fn take(&mut self, key: &'static str) -> Option<&'a str> {
        self.known.push(key);
        self.left.remove(key)
    }
}
