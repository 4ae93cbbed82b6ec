//! Whether a text is YAML at all, whichever program reads it.
//!
//! This runs in the sidecar's own process, so it builds no tree and expands no alias.

use std::collections::BTreeSet;

use libyaml_safer::EventData;

use super::{
    error::{Cause, Error, MAX_DEPTH},
    events::Events,
};

/// The parser takes quadratic time over directives.
const MAX_DIRECTIVES: usize = 100;

/// Reads every document. What only some parsers refuse, such as a repeated key, is no error.
pub fn check_syntax(text: &str) -> Result<(), Error> {
    if text.split(['\n', '\r']).filter(|line| line.starts_with('%')).count() > MAX_DIRECTIVES {
        return Err(Error { line: 1, cause: Cause::Unsupported("too many lines start with %") });
    }
    let mut events = Events::for_any_reader(text);
    let (mut anchors, mut depth) = (BTreeSet::new(), 0_usize);
    loop {
        let (event, line) = events.next()?;
        match event {
            EventData::StreamEnd => return Ok(()),
            EventData::Alias { anchor } if !anchors.contains(&anchor) => {
                return Err(Error::invalid(line, "an alias has no anchor; quote a value that starts with *"));
            }
            EventData::Scalar { anchor, .. } => anchors.extend(anchor),
            EventData::SequenceStart { anchor, .. } | EventData::MappingStart { anchor, .. } => {
                anchors.extend(anchor);
                depth += 1;
            }
            EventData::SequenceEnd | EventData::MappingEnd => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(Error { line, cause: Cause::TooDeep });
        }
    }
}
