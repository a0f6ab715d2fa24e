//! Sets as WFlib lays them out: `X` with a row a visit, filled up with zeros, and labels in `y`.

mod array;
mod labels;
mod row;
mod write;

use std::io::{Read, Seek};

use npyz::Order;
use zip::ZipArchive;

use self::array::Array;
use self::row::Row;
pub(crate) use self::write::write;
use crate::entry::{Entry, Scope};
use crate::finding::{Content, Finding};
use crate::limits::MOST_FILES;
use crate::{Fault, Format};

/// An array of our own, with the site that each class in `y` stands for.
const SITE_NAMES: &str = "site_names";
/// An array of our own, with the number of each visit.
const VISIT_NUMBERS: &str = "visit_numbers";
/// Values are counted against the limits this many at a time.
const VALUES_A_CHECK: u64 = 1 << 16;
/// Filling costs no memory and rightly shrinks to nothing, so this many values count as one byte.
const VALUES_A_BYTE: u64 = 16;
/// What a cell takes in the tersest text, so that arrays and archives expand under one limit.
const BYTES_A_CELL: u64 = 2;

pub(crate) fn read(
    file: &Entry,
    npz: &mut ZipArchive<impl Read + Seek>,
    scope: Scope,
) -> Result<Vec<Finding>, Fault> {
    let x_shape = Array::open(npz, "X")?.shape().to_vec();
    let y_shape = Array::open(npz, "y")?.shape().to_vec();
    // Keras and PyTorch want an axis for channels, which sets are often saved with.
    let (count, width) = match (&*x_shape, &*y_shape) {
        (&[count, width] | &[count, width, 1] | &[count, 1, width], &[labels] | &[labels, _])
            if count == labels && (width > 0 || count == 0) =>
        {
            (count, width)
        }
        _ => return Err(Fault::Shapes(x_shape, y_shape)),
    };
    if count > MOST_FILES as u64 {
        return Err(Fault::SetTooLarge);
    }
    scope.tally.add(count as usize, 0)?;
    scope.expansion.check_claim((count * labels::BYTES_A_LABEL).into())?;
    let rows = rows(Array::open(npz, "X")?, count as usize, width, scope)?;
    let labels = labels::read(npz, scope.expansion)?;
    let findings = rows.into_iter().zip(labels).enumerate().map(|(at, (row, (name, label)))| {
        let cells = row.into_cells().map_err(|fault| fault.in_row(at))?;
        let content = Ok(Content { label: Some(label), ..Content::of(Format::Npz, cells) });
        Ok(Finding { name: file.name_of(&name), content })
    });
    findings.collect()
}

fn rows(x: Array<impl Read>, count: usize, width: u64, scope: Scope) -> Result<Vec<Row>, Fault> {
    let mut rows = vec![Row::default(); count];
    let (order, total) = (x.order(), count as u64 * width);
    let (mut at, mut column) = (0, 0);
    let (mut values, mut cells) = (0, 0);
    x.for_each_number(|value| {
        cells += rows[at].push(value).map_err(|fault| fault.in_row(at))?;
        match order {
            Order::C if column + 1 < width => column += 1,
            Order::C => (at, column) = (at + 1, 0),
            Order::Fortran => at = (at + 1) % count,
        }
        values += 1;
        if values % VALUES_A_CHECK == 0 || values == total {
            scope.expansion.add(VALUES_A_CHECK / VALUES_A_BYTE + cells as u64 * BYTES_A_CELL)?;
            scope.tally.add(0, std::mem::take(&mut cells))?;
        }
        Ok(())
    })?;
    Ok(rows)
}
