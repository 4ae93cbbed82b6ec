//! Rewrites a reply as an API server with another clock would have written it.
//!
//! The times in a pod's status come from the node's clock, so they stay as they are.

use std::sync::LazyLock;

use http::Response;
use http::header::DATE;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Bytes;
use jiff::fmt::rfc2822::{DateTimeParser, DateTimePrinter};
use jiff::{SignedDuration, Timestamp};
use kube::client::Body;
use regex::{Captures, Regex};

/// `time` is the field of `managedFields`.
static SERVER_TIME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(time|creationTimestamp|deletionTimestamp)":"([^"]+)""#).unwrap());

pub fn shift(mut response: Response<Body>, by: SignedDuration) -> Response<UnsyncBoxBody<Bytes, kube::Error>> {
    if let Some(header) = response.headers_mut().get_mut(DATE) {
        let date = DateTimeParser::new().parse_timestamp(header.as_bytes()).unwrap();
        *header = DateTimePrinter::new().timestamp_to_rfc9110_string(&(date + by)).unwrap().parse().unwrap();
    }
    // A chunk can end in the middle of a time. Each object ends with a newline, so only whole lines are passed on.
    let mut unsent = Vec::new();
    let mut shift_chunk = move |chunk: Bytes| {
        unsent.extend_from_slice(&chunk);
        let end = unsent.iter().rposition(|byte| *byte == b'\n').map_or(0, |newline| newline + 1);
        let lines = String::from_utf8(unsent.drain(..end).collect()).unwrap();
        Bytes::from(shift_times(&lines, by))
    };
    response.map(|body| body.map_frame(move |frame| frame.map_data(&mut shift_chunk)).boxed_unsync())
}

fn shift_times(json: &str, by: SignedDuration) -> String {
    let shifted = |field: &Captures| format!(r#""{}":"{}""#, &field[1], field[2].parse::<Timestamp>().unwrap() + by);
    SERVER_TIME.replace_all(json, shifted).into_owned()
}
