//! One watch request, as a stream of events.

use std::time::Duration;

use http_body_util::BodyExt;
use kube::{client::Body, core::params::WatchParams};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use crate::{
    k8s::client::{self as api, Error, MAX_OBJECT_BYTES},
    model::objects::or_default,
};

/// The server ends each watch within this many seconds. Bookmarks come only while the resource is busy, so that
/// ending is the one sign of life that can be counted on.
const LIFETIME: std::ops::RangeInclusive<u32> = 60..=75;
const SILENCE: Duration = Duration::from_secs(80);

pub enum Event<T> {
    Changed(T),
    Deleted,
    Bookmark,
}

pub struct Stream {
    body: Body,
    buffer: Vec<u8>,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    opened: Instant,
}

pub fn params() -> WatchParams {
    WatchParams::default().timeout(fastrand::u32(LIFETIME))
}

impl Stream {
    pub fn new(body: Body) -> Self {
        Self { body, buffer: Vec::new(), searched: 0, opened: Instant::now() }
    }

    pub fn age(&self) -> Duration {
        self.opened.elapsed()
    }

    /// The next event with its resource version, or `None` when the server ends the watch.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<(Event<T>, String)>, Error> {
        loop {
            if let Some(end) = self.buffer.iter().skip(self.searched).position(|byte| *byte == b'\n') {
                // Splitting frees the room that a large object took.
                let rest = self.buffer.split_off(self.searched + end + 1);
                self.searched = 0;
                return decode(&std::mem::replace(&mut self.buffer, rest)).map(Some);
            }
            self.searched = self.buffer.len();
            if self.searched > MAX_OBJECT_BYTES {
                return Err(Error::TooLong);
            }
            match timeout_at(self.opened + SILENCE, self.body.frame()).await.map_err(|_| Error::Deadline)? {
                Some(frame) => {
                    let frame = frame.map_err(|error| Error::connection(&error))?;
                    self.buffer.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
                }
                // A watch that ends at once would otherwise be renewed as fast as it ends.
                None if self.age() < Duration::from_secs(1) => {
                    return Err(Error::Connection("the watch ended at once".into()));
                }
                None => return Ok(None),
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Versioned {
    metadata: Version,
}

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
    pub metadata: Version,
    #[serde(deserialize_with = "or_default")]
    pub items: Vec<T>,
}

fn decode<T: DeserializeOwned>(line: &[u8]) -> Result<(Event<T>, String), Error> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        #[serde(rename = "type")]
        kind: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let envelope: Envelope<'_> = api::decode(line)?;
    let object = envelope.object.get().as_bytes();
    let event = match envelope.kind {
        "ADDED" | "MODIFIED" => Event::Changed(api::decode(object)?),
        "DELETED" => Event::Deleted,
        "BOOKMARK" => Event::Bookmark,
        _ => return Err(Error::Status(api::decode(object)?)),
    };
    Ok((event, api::decode::<Versioned>(object)?.metadata.resource_version))
}
