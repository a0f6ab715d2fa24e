//! The site and number of each row of an npz.

use std::collections::HashMap;
use std::io::{Read, Seek};

use mockingbird_schema::Site;
use zip::ZipArchive;

use super::array::Array;
use super::{SITE_NAMES, VISIT_NUMBERS};
use crate::Fault;
use crate::convert::FileNames;
use crate::error::excerpt;
use crate::expansion::Expansion;
use crate::finding::Label;
use crate::limits::MOST_FILES;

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
    if array.shape().iter().product::<u64>() > MOST_FILES as u64 {
        return Err(Fault::SetTooLarge);
    }
    expansion.add(array.size())?;
    array.into_texts().map(Some)
}
