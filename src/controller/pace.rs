//! A steady rate of requests, after a burst.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, sleep_until};

pub struct Pace {
    interval: Duration,
    /// How far the turns may get ahead of that interval.
    lead: Duration,
    /// When the next turn would be, with no burst.
    due: Mutex<Instant>,
}

impl Pace {
    pub fn new(per_second: u32, burst: u32) -> Self {
        let interval = Duration::from_secs(1) / per_second;
        Self { interval, lead: interval * burst, due: Mutex::new(Instant::now()) }
    }

    /// Takes the next turn if it comes within `patience`, and returns its time.
    fn book(&self, patience: Duration) -> Option<Instant> {
        let (now, mut due) = (Instant::now(), self.due.lock().unwrap_or_else(PoisonError::into_inner));
        let after = now.max(*due) + self.interval;
        let wait = after.saturating_duration_since(now + self.lead);
        (wait <= patience).then(|| {
            *due = after;
            now + wait
        })
    }

    pub fn try_a_turn(&self) -> bool {
        self.book(Duration::ZERO).is_some()
    }

    /// Callers get their turns in order.
    pub async fn turn(&self) {
        if let Some(time) = self.book(Duration::MAX).filter(|time| *time > Instant::now()) {
            sleep_until(time).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_followed_by_a_steady_rate() {
        let pace = Pace::new(20, 100);
        let turns = || (0..1000).filter(|_| pace.try_a_turn()).count();
        assert_eq!(turns(), 100);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(turns(), 20);
        tokio::time::advance(Duration::from_hours(1)).await;

        let began = Instant::now();
        for _ in 0..300 {
            pace.turn().await;
        }
        assert_eq!(began.elapsed().as_secs(), 10);
    }
}
