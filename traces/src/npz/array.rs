//! One array of an npz, with its claims checked before anything is allocated for them.

use std::io::{self, BufReader, Read, Seek};

use npyz::{DType, Deserialize, NpyFile, NpyHeader, Order, TypeChar};
use zip::ZipArchive;

use crate::Fault;
use crate::limits::{LONGEST_NAME, MOST_ARRAY_VALUES};

/// The header of a plain array has 128 bytes.
const LONGEST_HEADER: usize = 1024;
/// A plain header has a dictionary and a tuple. Parsing takes exponential time in their depth.
const MOST_BRACKETS: usize = 4;
/// numpy stores text as UTF-32.
const LARGEST_VALUE: usize = 4 * LONGEST_NAME;

pub(super) struct Array<R: Read>(NpyFile<R>);

impl Array<io::Empty> {
    pub(super) fn open<'a, R: Read + Seek>(
        npz: &'a mut ZipArchive<R>,
        name: &'static str,
    ) -> Result<Array<impl Read + 'a>, Fault> {
        // The sets of Rimmer et al. (2018) have the longer names.
        let names = match name {
            "X" => &["X", "x", "data"][..],
            "y" => &["y", "Y", "labels", "label"],
            _ => &[name],
        };
        let index = names.iter().find_map(|name| npz.index_for_name(&format!("{name}.npy")));
        let member = npz.by_index(index.ok_or(Fault::MissingArray(name))?)?;
        let size = member.size();
        let mut member = BufReader::new(member);
        let header_bytes = header_bytes(&mut member)?;
        let header = NpyHeader::from_reader(&*header_bytes).map_err(|_| Fault::ArrayHeader)?;
        if header.uses_pickled_array() {
            return Err(Fault::PickledArray);
        }
        if header.len() > MOST_ARRAY_VALUES {
            return Err(Fault::ArrayTooLarge);
        }
        let value_size = header.dtype().num_bytes().filter(|&size| size <= LARGEST_VALUE);
        let value_size = value_size.ok_or_else(|| Fault::ArrayType(header.dtype().descr()))?;
        let claimed = header.len() * value_size as u64;
        let held = size.saturating_sub(header_bytes.len() as u64);
        if claimed != held {
            return Err(Fault::ArrayLength { claimed, held });
        }
        Ok(Array(NpyFile::with_header(header, member)))
    }
}

impl<R: Read> Array<R> {
    pub(super) fn shape(&self) -> &[u64] {
        self.0.shape()
    }

    pub(super) fn order(&self) -> Order {
        self.0.order()
    }

    /// The bytes of all values.
    pub(super) fn size(&self) -> u64 {
        self.0.len() * self.0.dtype().num_bytes().unwrap_or_default() as u64
    }

    pub(super) fn for_each_number(
        self,
        mut take: impl FnMut(f64) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        match self.kind() {
            Some((TypeChar::Float, 8)) => self.for_each(take),
            Some((TypeChar::Float, 4)) => self.for_each(|value: f32| take(value.into())),
            Some((TypeChar::Bool, 1)) => self.for_each(|value: bool| take(value.into())),
            Some((TypeChar::Int, 1)) => self.for_each(|value: i8| take(value.into())),
            Some((TypeChar::Int, 2)) => self.for_each(|value: i16| take(value.into())),
            Some((TypeChar::Int, 4)) => self.for_each(|value: i32| take(value.into())),
            Some((TypeChar::Int, 8)) => self.for_each(|value: i64| take(value as f64)),
            Some((TypeChar::Uint, 1)) => self.for_each(|value: u8| take(value.into())),
            Some((TypeChar::Uint, 2)) => self.for_each(|value: u16| take(value.into())),
            Some((TypeChar::Uint, 4)) => self.for_each(|value: u32| take(value.into())),
            Some((TypeChar::Uint, 8)) => self.for_each(|value: u64| take(value as f64)),
            _ => Err(Fault::ArrayType(self.0.dtype().descr())),
        }
    }

    /// Each value as text, whether it was stored as text or as a number.
    pub(super) fn into_texts(self) -> Result<Vec<String>, Fault> {
        let mut texts = Vec::new();
        let mut take = |text: String| {
            texts.push(text);
            Ok(())
        };
        match self.kind() {
            Some((TypeChar::UnicodeStr | TypeChar::ByteStr, _)) => self.for_each(take),
            Some((TypeChar::Uint, 8)) => self.for_each(|value: u64| take(value.to_string())),
            _ => self.for_each_number(|value| take(value.to_string())),
        }?;
        Ok(texts)
    }

    fn kind(&self) -> Option<(TypeChar, u64)> {
        let DType::Plain(plain) = self.0.dtype() else { return None };
        Some((plain.type_char(), plain.size_field()))
    }

    fn for_each<T: Deserialize>(
        self,
        mut take: impl FnMut(T) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let header = self.0.header().clone();
        let unsupported = Fault::ArrayType(header.dtype().descr());
        let mut source = self.0.into_inner();
        for value in NpyFile::with_header(header, &mut source).data().map_err(|_| unsupported)? {
            take(value?)?;
        }
        // Zip checks a member's checksum only when its end is read.
        source.take(1).read_to_end(&mut Vec::new())?;
        Ok(())
    }
}

/// npyz allocates whatever length a header claims and multiplies its shape unchecked.
fn header_bytes(source: &mut impl Read) -> Result<Vec<u8>, Fault> {
    let mut bytes = vec![0; 12];
    source.read_exact(&mut bytes)?;
    let length = match bytes[6..] {
        [1, _, low, high, _, _] => 10 + usize::from(u16::from_le_bytes([low, high])),
        [2 | 3, _, low, high, 0, 0] => 12 + usize::from(u16::from_le_bytes([low, high])),
        _ => return Err(Fault::ArrayHeader),
    };
    if !(bytes.len()..=LONGEST_HEADER).contains(&length) {
        return Err(Fault::ArrayHeader);
    }
    bytes.resize(length, 0);
    source.read_exact(&mut bytes[12..])?;
    // Python 2, which saved the field's older sets, wrote a shape as `(4L, 125L)`.
    for at in 13..length {
        if bytes[at] == b'L' && bytes[at - 1].is_ascii_digit() {
            bytes[at] = b' ';
        }
    }
    let text = String::from_utf8_lossy(&bytes[10..]);
    if text.matches(['(', '[', '{']).count() > MOST_BRACKETS {
        return Err(Fault::ArrayHeader);
    }
    let numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let product: f64 =
        numbers.filter_map(|digits| digits.parse().ok()).map(|n: f64| n.max(1.0)).product();
    if product >= u64::MAX as f64 { Err(Fault::ArrayTooLarge) } else { Ok(bytes) }
}
