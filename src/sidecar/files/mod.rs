//! Follows paths and mounted volumes through `notify`, with a slow poll behind it.
//!
//! An event lands in the `inbox` of each `place` that it concerns. That place then makes a `listing` of its metadata,
//! and takes a `digest` of its files if a watched one may have changed.

mod digest;
mod error;
mod filter;
mod inbox;
mod limits;
mod listing;
mod place;
mod places;
#[cfg(test)]
mod tests;
mod watches;

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};

use self::places::Places;
use crate::{decide::input::WantedFiles, k8s::watch::Reporter};

/// For file systems that send no events, such as NFS and some FUSE drivers.
const POLL: Duration = Duration::from_secs(15);
/// When the node has run out of inotify instances or watches.
const POLL_WITHOUT_EVENTS: Duration = Duration::from_secs(2);
/// Lets a writer finish: a write in place truncates first.
const QUIET: Duration = Duration::from_millis(40);
const LONGEST_WAIT_FOR_QUIET: Duration = Duration::from_secs(1);
/// After a round of work the reader rests this many times as long, so that a large, busy folder cannot take a whole core.
const REST_FACTOR: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(1);

pub async fn follow(reporter: Reporter, wanted: Vec<WantedFiles>) {
    let work_is_due = Arc::new(Notify::new());
    let mut places = Places::new(wanted, Arc::clone(&work_is_due));
    let mut next_poll = Instant::now();
    loop {
        let began = Instant::now();
        let is_poll = began >= next_poll;
        if is_poll {
            places.schedule_poll();
        }
        // Off the loop's thread, since a file system can be slow or hang.
        let round = tokio::task::spawn_blocking(move || (places.do_due_work(), places));
        let observations;
        (observations, places) = match round.await {
            Ok(done) => done,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Err(_) => return,
        };
        let rest = (began.elapsed() * REST_FACTOR).min(LONGEST_REST);
        for observation in observations {
            reporter.report(observation).await;
        }
        let a_poll_from_now = Instant::now() + if places.get_events() { POLL } else { POLL_WITHOUT_EVENTS };
        next_poll = if is_poll { a_poll_from_now } else { next_poll.min(a_poll_from_now) };
        sleep(rest).await;
        if timeout_at(next_poll, work_is_due.notified()).await.is_ok() {
            wait_for_quiet(&work_is_due).await;
        }
    }
}

async fn wait_for_quiet(events: &Notify) {
    let deadline = Instant::now() + LONGEST_WAIT_FOR_QUIET;
    while Instant::now() < deadline && timeout(QUIET, events.notified()).await.is_ok() {}
}
