//! From a file or a pipe to text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::Error;

pub const MAX_MIB: u64 = 64;

/// The input's name and its bytes, of which there may be `room`.
pub fn read(path: &Path, room: u64) -> Result<(String, Vec<u8>), Error> {
    let is_stdin = path == Path::new("-");
    let file = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
    let mut bytes = Vec::new();
    let outcome = if is_stdin {
        io::stdin().lock().take(room + 1).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|opened| opened.take(room + 1).read_to_end(&mut bytes))
    };
    match outcome {
        Ok(length) if length as u64 > room => Err(Error::TooLarge { file }),
        Ok(_) => Ok((file, bytes)),
        Err(source) if source.kind() == io::ErrorKind::IsADirectory => Err(Error::Directory { file }),
        Err(source) => Err(Error::Read { file, source }),
    }
}

/// Reads UTF-8, or the UTF-16 that PowerShell's `>` writes, and drops byte order marks.
pub fn decode(file: &str, bytes: Vec<u8>) -> Result<String, Error> {
    let decoded = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|error| {
            String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()]).into_owned()
        }),
    };
    let text = decoded.map_err(|good_part| Error::Invalid {
        file: file.to_owned(),
        line: good_part.matches('\n').count() + 1,
        cause: "neither UTF-8 nor UTF-16; save the file as UTF-8".to_owned(),
    })?;
    // The line ending of old Macs.
    let text = if text.contains('\n') { text } else { text.replace('\r', "\n") };
    if !text.contains('\u{feff}') {
        return Ok(text);
    }
    // `cat` leaves each file's mark at the start of a line.
    Ok(text.split_inclusive('\n').map(|line| line.trim_start_matches('\u{feff}')).collect())
}

/// The text or, as an error, as much of it as comes before the fault.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::new();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        let Ok(c) = decoded else { return Err(text) };
        text.push(c);
    }
    if odd.is_empty() { Ok(text) } else { Err(text) }
}
