//! A JSON object of strings that is walked in place, one entry at a time.
//!
//! Decoded into a map, the 200,000 short keys that a ConfigMap can hold would take all of the sidecar's memory.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::error::{Error, decode};

/// A field such as `data` or `annotations`. One that is absent or `null` is empty.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct StringMap<'a>(#[serde(borrow)] Option<&'a RawValue>);

/// A value that has not been decoded yet.
#[derive(Clone, Copy)]
pub struct RawString<'a>(&'a RawValue);

/// Borrows from the JSON, unless the string has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> RawString<'a> {
    pub fn decode(self) -> Result<Cow<'a, str>, Error> {
        // Go writes an empty binary value as `null`.
        let text: Option<Text<'a>> = decode(self.0.get().as_bytes())?;
        Ok(text.map(|text| text.0).unwrap_or_default())
    }
}

impl<'a> StringMap<'a> {
    pub fn is_present(self) -> bool {
        self.0.is_some()
    }

    /// Stops at the first error.
    pub fn for_each(
        self,
        mut visit: impl FnMut(Cow<'a, str>, RawString<'a>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(json) = self.0 else { return Ok(()) };
        let walked = serde_json::Deserializer::from_str(json.get()).deserialize_map(Walk(&mut visit));
        walked.map_err(|error| Error::Decode(error.column()))
    }
}

struct Walk<'v, 'a>(&'v mut dyn FnMut(Cow<'a, str>, RawString<'a>) -> Result<(), Error>);

impl<'a> Visitor<'a> for Walk<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some((Text(key), value)) = entries.next_entry()? {
            (self.0)(key, RawString(value)).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}
