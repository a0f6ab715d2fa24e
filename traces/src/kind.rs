//! Tells what a file is from its first bytes.
//!
//! Extensions do not decide the format, because `defend` writes text under the name of any input.

use crate::{Fault, name};

pub(crate) enum Kind {
    Tar,
    Zip,
    Compressed(Compression),
    Pcap,
    Pcapng,
    Text,
    /// What is wrong with it, if it should be a trace.
    Binary(Fault),
    Refused(Fault),
}

#[derive(Clone, Copy)]
pub(crate) enum Compression {
    Gzip,
    Xz,
    Zstd,
}

impl Kind {
    pub(crate) fn of(head: &[u8], path: &str) -> Self {
        match head {
            _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => Self::Tar,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [0x1f, 0x8b, ..] => Self::Compressed(Compression::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Compressed(Compression::Xz),
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Self::Compressed(Compression::Zstd)
            }
            // Microseconds and nanoseconds, in either byte order.
            [0xd4, 0xc3, 0xb2, 0xa1, ..]
            | [0x4d, 0x3c, 0xb2, 0xa1, ..]
            | [0xa1, 0xb2, 0xc3, 0xd4, ..]
            | [0xa1, 0xb2, 0x3c, 0x4d, ..] => Self::Pcap,
            [0x0a, 0x0d, 0x0d, 0x0a, ..] => Self::Pcapng,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Refused(Fault::Bzip2),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Self::Refused(Fault::LoneArray),
            // Keras saves its models in this form too.
            [0x89, b'H', b'D', b'F', ..] => Self::Binary(Fault::Hdf5),
            // Pickles have a mark only from protocol 2 on.
            [0x80, 2..=5, ..] => Self::Refused(Fault::Pickle),
            _ if name::has_extension(path, &["pkl", "pickle"]) => Self::Refused(Fault::Pickle),
            _ if head.contains(&0) && encoding_rs::Encoding::for_bom(head).is_none() => {
                Self::Binary(Fault::Binary)
            }
            _ => Self::Text,
        }
    }
}
