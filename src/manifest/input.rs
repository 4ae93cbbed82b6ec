//! From a file or a pipe to text.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::error::Error;

pub const MAX_MIB: u64 = 64;

/// The input's name and its bytes. More than `room` bytes are an error.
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
        Ok(length) if length as u64 > room => Err(Error::TooLarge { file, limit_mib: MAX_MIB }),
        Ok(_) => Ok((file, bytes)),
        Err(source) => Err(Error::Read { file, source }),
    }
}

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark, as PowerShell's `>` writes it.
pub fn decode<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Error> {
    let (text, encoding, has_errors) = encoding_rs::UTF_8.decode(bytes);
    if !has_errors {
        return Ok(text);
    }
    let before_the_error = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
    Err(Error::Invalid {
        file: file.to_owned(),
        line: before_the_error.matches('\n').count() + 1,
        cause: format!("this is not valid {}; save the file as UTF-8", encoding.name()),
    })
}
