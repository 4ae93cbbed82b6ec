//! Starts the sidecar's loop again after a panic, since a crashed sidecar would make its pod NotReady.

use tokio::{task::JoinSet, time::sleep};

use crate::model::{
    backoff::Backoff,
    notice::{Notice, Reason},
};

/// Runs the task that `start` makes, and a new one whenever it ends. Never returns.
///
/// A task gets the faults to report: `faults` for the first one, and for each later one the panic before it.
pub async fn supervise<Task>(pod: &str, mut faults: Vec<Notice>, mut start: impl FnMut(Vec<Notice>) -> Task)
where
    Task: Future<Output: Send> + Send + 'static,
{
    let message = format!(
        "A task in the sidecar of {pod} panicked. The sidecar continues from its saved baseline. \
         Please report this bug, with the sidecar's log."
    );
    let mut backoff = Backoff::default();
    loop {
        // In a set, so that the task ends when this future is dropped.
        let mut running = JoinSet::from_iter([start(faults)]);
        running.join_next().await;
        faults = vec![Notice::once(Reason::SidecarFault, &message)];
        sleep(backoff.next_wait()).await;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_that_keeps_panicking_is_started_again_with_backoff_and_told_why() {
        let first = vec![Notice::once(Reason::SidecarFault, "a wrong flag")];
        let mut told = Vec::new();
        let supervised = supervise("web-0", first.clone(), |faults| {
            told.push(faults);
            async { panic!("a test's panic") }
        });
        assert!(timeout(Duration::from_secs(10), supervised).await.is_err(), "the supervisor ended");
        assert!((5..=6).contains(&told.len()), "{} starts", told.len());
        assert_eq!(told[0], first);
        assert!(told[1..].iter().all(|faults| faults.len() == 1 && faults[0].message.contains("web-0 panicked")));
    }
}
