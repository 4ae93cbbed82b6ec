//! Waits that double, with jitter so that replicas do not retry in step.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(30);

/// `first`, doubled `times` times, and at most `longest`.
pub fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(times)).min(longest)
}

/// The wait after `failures` failures in a row. `jitter` is in `0.0..1.0`.
pub fn after(failures: u32, jitter: f64) -> Duration {
    doubled(FIRST, failures.saturating_sub(1), LONGEST).mul_f64(1.0 - jitter / 2.0)
}

#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn next_wait(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        after(self.failures, fastrand::f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_longest_and_jitter_takes_off_up_to_half() {
        assert_eq!(
            [1, 2, 3, 7, u32::MAX].map(|failures| after(failures, 0.0).as_millis()),
            [500, 1000, 2000, 30_000, 30_000]
        );
        assert_eq!(after(2, 1.0).as_millis(), 500);
    }
}
