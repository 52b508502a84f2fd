//! Compression, base64 and percent-encoding.

use std::io::{Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

/// Keeps a small Secret from unpacking to more than a pass has memory for.
const MAX_UNPACKED_SIZE: usize = 8 << 20;

/// The same input always gives the same bytes: the header holds no time or name.
pub fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(data).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}

pub(crate) fn gunzip(data: &[u8]) -> Option<Vec<u8>> {
    let mut unpacked = Vec::new();
    let size = GzDecoder::new(data).take(MAX_UNPACKED_SIZE as u64).read_to_end(&mut unpacked).ok()?;
    (size < MAX_UNPACKED_SIZE).then_some(unpacked)
}

pub(crate) fn from_percent(text: &str) -> Option<Vec<u8>> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (hex, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(hex, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(bytes)
}

pub(crate) fn base64(data: &[u8]) -> String {
    BASE64_STANDARD.encode(data)
}

/// Allows the line breaks that `base64` and YAML blocks put in.
pub(crate) fn from_base64(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.split_ascii_whitespace().collect::<String>()).ok()
}
