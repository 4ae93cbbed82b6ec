//! Reads the bodies of replies, so that only one large object is in memory at a time.
//!
//! A reader that meets a large object waits for its turn before it reads on. Meanwhile the rest of the object stays
//! with the server. A small object needs no turn, so an ordinary edit never waits behind a large one.
//!
//! The objects in a list or a watch event stay JSON here, for the caller to decode as it needs.

use std::time::Duration;

use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit},
    time::{Instant, timeout, timeout_at},
};

use super::{
    connection::LONGEST_SILENCE,
    error::{ApiError, MAX_OBJECT_BYTES, decode},
};
use crate::model::meta::or_default;

/// An object that is not complete after this many bytes is a large one.
const SMALL_BYTES: usize = 8 << 10;
/// For a reply that is no watch.
const LONGEST_BODY: Duration = Duration::from_secs(80);
/// The longest pause inside an object. A dead connection must not keep the turn from the others.
const LONGEST_STALL: Duration = Duration::from_secs(10);

/// One for the whole process, as its memory limit is.
static TURN: Semaphore = Semaphore::const_new(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    /// Waits for its turn. For sources, of which there can be many.
    Normal,
    /// Never waits. For the few objects that can hold back an action, whose news must not come late.
    Urgent,
}

/// A whole object. If it took a turn, the next reader gets it when this is dropped.
pub struct Received {
    pub bytes: Vec<u8>,
    _turn: Option<SemaphorePermit<'static>>,
}

/// A body that is being read. Its methods can be cancelled without losing data.
pub struct ResponseBody {
    body: Body,
    priority: Priority,
    /// Whether the connection is closed if the server stops answering its pings.
    pub has_pings: bool,
    opened: Instant,
    longest: Duration,
    /// A watch's place on its connection.
    _place: Option<OwnedSemaphorePermit>,
    buffer: Vec<u8>,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    turn: Option<SemaphorePermit<'static>>,
}

impl ResponseBody {
    pub fn new(body: Body, priority: Priority, has_pings: bool) -> Self {
        let (opened, longest) = (Instant::now(), LONGEST_BODY);
        Self { body, priority, has_pings, opened, longest, _place: None, buffer: Vec::new(), searched: 0, turn: None }
    }

    /// Makes it a watch, which is given up after `longest`.
    pub fn watching(self, longest: Duration, place: Option<OwnedSemaphorePermit>) -> Self {
        Self { longest, _place: place, ..self }
    }

    pub fn age(&self) -> Duration {
        self.opened.elapsed()
    }

    pub async fn read_to_end(&mut self) -> Result<Received, ApiError> {
        while self.read_more(LONGEST_STALL).await? {}
        Ok(self.take(self.buffer.len()))
    }

    /// The next line, or `None` at the end of the body.
    pub async fn read_line(&mut self) -> Result<Option<Received>, ApiError> {
        loop {
            if let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
                return Ok(Some(self.take(self.searched + offset + 1)));
            }
            self.searched = self.buffer.len();
            let patience = if self.buffer.is_empty() { self.longest } else { LONGEST_STALL };
            if !self.read_more(patience).await? {
                return Ok(None);
            }
        }
    }

    /// Adds what arrives next to the buffer. Returns `false` at the end of the body.
    async fn read_more(&mut self, patience: Duration) -> Result<bool, ApiError> {
        if self.buffer.len() > MAX_OBJECT_BYTES {
            return Err(ApiError::TooLong);
        }
        let end = self.opened + self.longest;
        if self.buffer.len() > SMALL_BYTES && self.priority == Priority::Normal && self.turn.is_none() {
            self.turn = timeout_at(end, TURN.acquire()).await.map_err(|_| ApiError::Deadline)?.ok();
        }
        let deadline = end.min(Instant::now() + patience);
        let Some(frame) = timeout_at(deadline, self.body.frame()).await.map_err(|_| ApiError::Deadline)? else {
            return Ok(false);
        };
        if let Some(data) = frame.map_err(|error| ApiError::connection(&error))?.data_ref() {
            self.buffer.extend_from_slice(data);
        }
        Ok(true)
    }

    /// Hands over the buffer itself, so that the room that a large object took is freed with it.
    fn take(&mut self, length: usize) -> Received {
        let rest = self.buffer.split_off(length);
        self.searched = 0;
        Received { bytes: std::mem::replace(&mut self.buffer, rest), _turn: self.turn.take() }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMeta {
    pub resource_version: String,
    #[serde(rename = "continue")]
    pub next_page: Option<String>,
}

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
pub struct List<T> {
    #[serde(default)]
    pub metadata: ListMeta,
    #[serde(default, deserialize_with = "or_default")]
    pub items: Vec<T>,
}

/// Which object, in which version.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectIdentity {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
}

impl ObjectIdentity {
    pub fn of(object: &[u8]) -> Result<Self, ApiError> {
        Ok(decode::<Identified>(object)?.metadata)
    }
}

/// What one read of a list or a watch came to.
pub enum WatchStep {
    /// More pages follow.
    Page,
    ListEnded,
    Changed,
    /// For a copy that pins config, with its last JSON. That is all that it can be restored from.
    Deleted(ObjectIdentity, Option<Box<[u8]>>),
    /// The watch has opened, or has shown that it still is.
    Alive,
    /// The server has ended the watch, as it does every few minutes.
    Closed,
}

/// The next event of a watch with its resource version, or `None` when the server ends the watch.
///
/// While nothing arrives, it calls `still_alive` now and then if pings show that the server is there.
pub async fn next_event(
    watch: &mut ResponseBody,
    take: impl FnOnce(&[u8]) -> Result<(), ApiError>,
    still_alive: impl Fn(),
) -> Result<Option<(WatchStep, String)>, ApiError> {
    let line = loop {
        match timeout(LONGEST_SILENCE, watch.read_line()).await {
            Ok(line) => break line?,
            Err(_) if watch.has_pings => still_alive(),
            Err(_) => {}
        }
    };
    match line {
        Some(line) => decode_event(&line.bytes, take).map(Some),
        // A watch that ends at once would otherwise be renewed as fast as it ends.
        None if watch.age() < Duration::from_secs(1) => Err(ApiError::Connection("the watch ended at once".into())),
        None => Ok(None),
    }
}

#[derive(Deserialize)]
struct RawWatchEvent<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identified {
    metadata: ObjectIdentity,
}

fn decode_event(
    line: &[u8],
    take: impl FnOnce(&[u8]) -> Result<(), ApiError>,
) -> Result<(WatchStep, String), ApiError> {
    let envelope: RawWatchEvent<'_> = decode(line)?;
    let object = envelope.object.get().as_bytes();
    let event = match envelope.kind {
        "ADDED" | "MODIFIED" => take(object).map(|()| WatchStep::Changed)?,
        "DELETED" => {
            let identity = ObjectIdentity::of(object)?;
            let last = crate::model::pin::original_name(&identity.name).map(|_| object.into());
            WatchStep::Deleted(identity, last)
        }
        "BOOKMARK" => WatchStep::Alive,
        _ => return Err(ApiError::Status(decode(object)?)),
    };
    Ok((event, ObjectIdentity::of(object)?.resource_version))
}

#[cfg(test)]
pub(super) mod tests {
    use std::{
        convert::Infallible,
        pin::Pin,
        task::{Context, Poll},
    };

    use bytes::Bytes;
    use http::{Request, Response};
    use hyper::body::Frame;
    use tokio::{sync::mpsc, time::timeout};

    use super::*;

    /// A body that ends when its sender is dropped.
    pub struct Chunks(pub mpsc::UnboundedReceiver<Bytes>);

    impl hyper::body::Body for Chunks {
        type Data = Bytes;
        type Error = Infallible;

        fn poll_frame(
            mut self: Pin<&mut Self>,
            cx: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
            self.0.poll_recv(cx).map(|chunk| chunk.map(|chunk| Ok(Frame::data(chunk))))
        }
    }

    /// A body that has these chunks, and stays open while the sender lives.
    async fn open(priority: Priority, chunks: &[&str]) -> (ResponseBody, mpsc::UnboundedSender<Bytes>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        for chunk in chunks {
            sender.send(Bytes::copy_from_slice(chunk.as_bytes())).unwrap();
        }
        let mut body = Some(Chunks(receiver));
        let server = tower::service_fn(move |_| std::future::ready(body.take().map(Response::new).ok_or("used")));
        let response = kube::Client::new(server, "").send(Request::new(Body::empty())).await.unwrap();
        (ResponseBody::new(response.into_body(), priority, false), sender)
    }

    async fn line_within_a_second(incoming: &mut ResponseBody) -> Option<Received> {
        timeout(Duration::from_secs(1), incoming.read_line()).await.ok()?.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn lines_do_not_depend_on_how_they_arrive() {
        let (mut incoming, _open) = open(Priority::Normal, &["o", "ne\ntwo\nthr", "ee", "\n"]).await;
        for line in ["one\n", "two\n", "three\n"] {
            assert_eq!(incoming.read_line().await.unwrap().unwrap().bytes, line.as_bytes());
        }
    }

    /// One test, since the turn is shared by the whole process.
    #[tokio::test(start_paused = true)]
    async fn large_objects_take_turns_and_a_stalled_one_gives_way() {
        let large = "x".repeat(SMALL_BYTES + 1);
        let (mut stalled, _open) = open(Priority::Normal, &[&large]).await;
        assert!(line_within_a_second(&mut stalled).await.is_none());

        let (mut waiting, _open) = open(Priority::Normal, &["small\n", &large, "\n"]).await;
        assert!(line_within_a_second(&mut waiting).await.is_some(), "a small object waited");
        assert!(line_within_a_second(&mut waiting).await.is_none(), "two large objects were read at once");
        let (mut urgent, _open) = open(Priority::Urgent, &[&large, "\n"]).await;
        assert!(line_within_a_second(&mut urgent).await.is_some(), "an urgent object waited");

        assert!(matches!(stalled.read_line().await, Err(ApiError::Deadline)));
        drop(stalled);
        assert_eq!(line_within_a_second(&mut waiting).await.unwrap().bytes.len(), large.len() + 1);
    }

    #[tokio::test(start_paused = true)]
    async fn an_endless_line_is_refused() {
        let (mut incoming, _open) = open(Priority::Urgent, &[&"x".repeat(MAX_OBJECT_BYTES + 1)]).await;
        assert!(matches!(incoming.read_line().await, Err(ApiError::TooLong)));
    }
}
