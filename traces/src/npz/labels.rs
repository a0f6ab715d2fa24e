//! The site and number of each row of an npz.

use std::collections::HashMap;
use std::io::{Read, Seek};

use mockingbird_schema::Site;
use npyz::Order;
use zip::ZipArchive;

use super::array::Array;
use super::{SITE_NAMES, VALUES_A_BYTE, VISIT_NUMBERS};
use crate::Fault;
use crate::error::excerpt;
use crate::expansion::Expansion;
use crate::finding::{FileNames, Label};
use crate::limits::MOST_FILES;

/// What a label and its visit take in memory, however few cells that has.
pub(super) const BYTES_A_LABEL: u64 = 300;

/// A name and a label for each row. Unless numbers are stated, each site's rows count from zero.
pub(super) fn read(
    npz: &mut ZipArchive<impl Read + Seek>,
    expansion: &Expansion,
) -> Result<Vec<(String, Label)>, Fault> {
    let classes = texts(npz, "y", expansion)?.unwrap_or_default();
    let site_names = texts(npz, SITE_NAMES, expansion)?;
    let numbers = texts(npz, VISIT_NUMBERS, expansion)?;
    if let Some(numbers) = numbers.as_ref().filter(|numbers| numbers.len() != classes.len()) {
        return Err(Fault::Shapes(vec![classes.len() as u64], vec![numbers.len() as u64]));
    }
    let mut counts = HashMap::<Option<Site>, u64>::new();
    let mut names = FileNames::default();
    let label = |(at, class): (usize, &String)| {
        let site =
            site_of(class, site_names.as_deref()).ok_or_else(|| Fault::Label(excerpt(class)))?;
        let count = counts.entry(site.clone()).or_default();
        let number = match &numbers {
            Some(numbers) => {
                numbers[at].parse().map_err(|_| Fault::Label(excerpt(&numbers[at])))?
            }
            None => std::mem::replace(count, *count + 1),
        };
        let label = Label { site, number };
        Ok((names.next(&label), label))
    };
    classes.iter().enumerate().map(label).collect()
}

/// `Some(None)` is the open world.
fn site_of(class: &str, site_names: Option<&[String]>) -> Option<Option<Site>> {
    let name = match site_names {
        Some(names) if class != "-1" => names.get(class.parse::<usize>().ok()?)?,
        _ => class,
    };
    if matches!(name, "" | "-1") {
        return Some(None);
    }
    // "0.5" would pass for an IP address, and "-2" or "NaN" for a host.
    let is_other_number = name.parse::<f64>().is_ok() && name.parse::<u64>().is_err();
    name.parse().ok().filter(|_| !is_other_number).map(Some)
}

fn texts(
    npz: &mut ZipArchive<impl Read + Seek>,
    name: &'static str,
    expansion: &Expansion,
) -> Result<Option<Vec<String>>, Fault> {
    let array = match Array::open(npz, name) {
        Err(Fault::MissingArray(_)) => return Ok(None),
        other => other?,
    };
    let values = array.shape().iter().product::<u64>();
    let (count, classes) = match *array.shape() {
        [count, classes @ (0 | 2..)] if name == "y" => (count, Some(classes)),
        _ => (values, None),
    };
    if count > MOST_FILES as u64 {
        return Err(Fault::SetTooLarge);
    }
    let held = if classes.is_some() { values / VALUES_A_BYTE } else { array.size() };
    expansion.add(held + count * BYTES_A_LABEL)?;
    match classes {
        Some(classes) => one_hot(array, count, classes).map(Some),
        None => array.into_texts().map(Some),
    }
}

/// The class of each row that has a 1 in that class's column, as Keras wants labels.
fn one_hot(y: Array<impl Read>, count: u64, classes: u64) -> Result<Vec<String>, Fault> {
    let (mut found, order, mut at) = (vec![None; count as usize], y.order(), 0);
    y.for_each_number(|value| {
        let (row, class) = match order {
            Order::C => ((at / classes) as usize, at % classes),
            Order::Fortran => ((at % count) as usize, at / count),
        };
        at += 1;
        let is_sound = value == 0.0 || value == 1.0 && found[row].replace(class).is_none();
        if is_sound { Ok(()) } else { Err(Fault::OneHot(row)) }
    })?;
    let text =
        |(row, class): (usize, Option<u64>)| Ok(class.ok_or(Fault::OneHot(row))?.to_string());
    found.into_iter().enumerate().map(text).collect()
}
