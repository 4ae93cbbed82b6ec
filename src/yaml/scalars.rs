//! The scalars of a YAML text. This runs in the sidecar's own process, so it builds no tree and expands no alias.

use std::borrow::Cow;

use libyaml_safer::EventData;

use super::{
    error::{Error, MAX_DEPTH},
    events::Events,
    parse::MAX_PASSES,
};

/// Gives each scalar of the first document that is no key to `take`, with its line. It stops at an error.
///
/// The parser may have to start again, so `start` can be called more than once. The last state is returned.
pub fn fold_values<S>(text: &str, start: impl Fn() -> S, take: impl Fn(&mut S, &str, usize)) -> S {
    let mut text = Cow::Borrowed(text);
    let mut passes = 0;
    loop {
        passes += 1;
        let (mut events, mut state) = (Events::new(&text), start());
        let walked = walk(&mut events, &mut |value, line| take(&mut state, value, line));
        match events.respelt.take() {
            Some(respelt) if walked.is_err() && passes < MAX_PASSES => text = respelt.into(),
            _ => return state,
        }
    }
}

/// What the next node is to the collection that holds it.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Item,
    Key,
    Value,
}

fn walk(events: &mut Events, visit: &mut dyn FnMut(&str, usize)) -> Result<(), Error> {
    let mut open = Vec::new();
    while open.len() <= MAX_DEPTH {
        match events.next()? {
            (EventData::StreamStart { .. } | EventData::DocumentStart { .. }, _) => {}
            (EventData::StreamEnd | EventData::DocumentEnd { .. }, _) => break,
            (EventData::SequenceStart { .. }, _) => open.push(Place::Item),
            (EventData::MappingStart { .. }, _) => open.push(Place::Key),
            (EventData::SequenceEnd | EventData::MappingEnd, _) => {
                open.pop();
                move_on(&mut open);
            }
            (EventData::Alias { .. }, _) => move_on(&mut open),
            (EventData::Scalar { value, .. }, line) => {
                if open.last() != Some(&Place::Key) {
                    visit(&value, line);
                }
                move_on(&mut open);
            }
        }
    }
    Ok(())
}

/// In a mapping, keys and values take turns.
fn move_on(open: &mut [Place]) {
    match open.last_mut() {
        Some(place @ Place::Key) => *place = Place::Value,
        Some(place @ Place::Value) => *place = Place::Key,
        Some(Place::Item) | None => {}
    }
}
