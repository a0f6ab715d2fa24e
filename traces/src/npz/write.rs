//! Writes visits as an npz.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Seek, Write};

use mockingbird_schema::{Cell, Micros, Site};
use npyz::{AutoSerialize, DType, WriteOptions, WriterBuilder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{SITE_NAMES, VISIT_NUMBERS};
use crate::Visit;

/// WFlib takes a zero for the end of a row, so every time is moved on by this.
const FIRST_TIME: Micros = Micros(1);

pub(crate) fn write(out: impl Write + Seek, visits: &[Visit]) -> io::Result<()> {
    let mut npz = ZipWriter::new(out);
    if visits.iter().any(Visit::has_timing) {
        let signed_time = |cell: Cell| {
            (cell.time() + FIRST_TIME).as_secs_f64() * f64::from(cell.direction().sign())
        };
        write_x(&mut npz, visits, signed_time)?;
    } else {
        write_x(&mut npz, visits, |cell| cell.direction().sign())?;
    }

    let keys: BTreeSet<_> = visits.iter().map(class_order).collect();
    let classes: BTreeMap<_, i64> = keys.into_iter().zip(0..).collect();
    let shape = [visits.len() as u64];
    let y = visits.iter().map(|visit| classes[&class_order(visit)]);
    write_array(&mut npz, "y", i64::default_dtype(), &shape, y)?;
    let numbers = visits.iter().map(|visit| visit.number);
    write_array(&mut npz, VISIT_NUMBERS, u64::default_dtype(), &shape, numbers)?;

    let names = || classes.keys().map(|&(_, _, name)| name);
    let longest = names().map(str::len).max().unwrap_or_default().max(1);
    let text = DType::Plain(format!("<U{longest}").parse().map_err(io::Error::other)?);
    write_array(&mut npz, SITE_NAMES, text, &[classes.len() as u64], names().map(str::to_owned))?;
    npz.finish()?.flush()
}

/// WFlib wants classes without gaps, with the open world last. Sites that are numbered without
/// gaps keep their numbers.
fn class_order(visit: &Visit) -> (bool, u64, &str) {
    let name = visit.site.as_ref().map_or("", Site::as_str);
    (visit.site.is_none(), name.parse().unwrap_or(u64::MAX), name)
}

fn write_x<T: AutoSerialize + Copy + Default>(
    npz: &mut ZipWriter<impl Write + Seek>,
    visits: &[Visit],
    value: impl Fn(Cell) -> T + Copy,
) -> io::Result<()> {
    let width = visits.iter().map(|visit| visit.trace.len()).max().unwrap_or_default();
    let values = visits.iter().flat_map(|visit| {
        visit.trace.iter().copied().map(value).chain(std::iter::repeat(T::default())).take(width)
    });
    write_array(npz, "X", T::default_dtype(), &[visits.len() as u64, width as u64], values)
}

fn write_array<T: npyz::Serialize>(
    npz: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    dtype: DType,
    shape: &[u64],
    values: impl Iterator<Item = T>,
) -> io::Result<()> {
    // Most of X is filling, which the fastest level removes as well as any.
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Deflated)
        .compression_level(Some(1))
        .large_file(true);
    npz.start_file(format!("{name}.npy"), options)?;
    let mut out = BufWriter::with_capacity(1 << 16, npz);
    let mut array = WriteOptions::new().dtype(dtype).shape(shape).writer(&mut out).begin_nd()?;
    array.extend(values)?;
    array.finish()?;
    out.flush()
}
