//! The replies to a list and to a watch. Objects stay JSON here, for the caller to decode as it needs.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::{
    connection::LONGEST_SILENCE,
    error::{Error, decode},
    incoming::Incoming,
};
use crate::model::objects::or_default;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Version {
    pub resource_version: String,
    #[serde(rename = "continue")]
    pub next_page: Option<String>,
}

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
pub struct List<T> {
    #[serde(default)]
    pub metadata: Version,
    #[serde(default, deserialize_with = "or_default")]
    pub items: Vec<T>,
}

/// Which object, in which version.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
}

impl Identity {
    pub fn of(object: &[u8]) -> Result<Self, Error> {
        Ok(decode::<Identified>(object)?.metadata)
    }
}

pub enum Event<T> {
    Changed(T),
    Deleted(Identity),
    Bookmark,
}

/// The next event of a watch with its resource version, or `None` when the server ends the watch.
///
/// While nothing arrives, it calls `still_alive` now and then if pings show that the server is there.
pub async fn next_event<T>(
    watch: &mut Incoming,
    decode_object: impl FnOnce(&[u8]) -> Result<T, Error>,
    still_alive: impl Fn(),
) -> Result<Option<(Event<T>, String)>, Error> {
    let line = loop {
        match timeout(LONGEST_SILENCE, watch.read_line()).await {
            Ok(line) => break line?,
            Err(_) if watch.has_pings => still_alive(),
            Err(_) => {}
        }
    };
    match line {
        Some(line) => decode_event(&line.bytes, decode_object).map(Some),
        // A watch that ends at once would otherwise be renewed as fast as it ends.
        None if watch.age() < Duration::from_secs(1) => Err(Error::Connection("the watch ended at once".into())),
        None => Ok(None),
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identified {
    metadata: Identity,
}

fn decode_event<T>(
    line: &[u8],
    decode_object: impl FnOnce(&[u8]) -> Result<T, Error>,
) -> Result<(Event<T>, String), Error> {
    let envelope: Envelope<'_> = decode(line)?;
    let object = envelope.object.get().as_bytes();
    let event = match envelope.kind {
        "ADDED" | "MODIFIED" => Event::Changed(decode_object(object)?),
        "DELETED" => Event::Deleted(Identity::of(object)?),
        "BOOKMARK" => Event::Bookmark,
        _ => return Err(Error::Status(decode(object)?)),
    };
    Ok((event, Identity::of(object)?.resource_version))
}
