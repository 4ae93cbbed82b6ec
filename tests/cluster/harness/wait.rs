//! Waiting on conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;

/// Generous, since many tests share few cores. Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(150);

/// Polls until `check` succeeds. Its last error explains a timeout.
#[track_caller]
pub fn until<T>(what: &str, check: impl FnMut() -> Result<T, String>) -> T {
    until_within(DEADLINE, what, check)
}

#[track_caller]
pub fn until_within<T>(deadline: Duration, what: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match check() {
            Ok(found) => return found,
            Err(why) => assert!(start.elapsed() < deadline, "waited {deadline:?} until {what}: {why}"),
        }
        // The longer the wait, the less a prompt answer is worth its CPU.
        sleep((start.elapsed() / 4).clamp(Duration::from_millis(200), Duration::from_secs(1)));
    }
}

pub fn ensure(holds: bool, otherwise: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// Kubernetes keeps times in whole seconds. After this, what happens next is visibly later than what went before.
pub fn next_second() {
    let into_second = Timestamp::now().subsec_millisecond().unsigned_abs();
    sleep(Duration::from_millis(u64::from(1050 - into_second)));
}
