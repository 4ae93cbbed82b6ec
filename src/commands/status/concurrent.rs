//! Runs many requests, a few at a time.

use super::gap::{Gap, Reading};

/// The results are in the order of the tasks.
pub async fn in_batches<T: Send + 'static>(
    size: usize,
    tasks: Vec<impl Future<Output = Reading<T>> + Send + 'static>,
) -> Vec<Reading<T>> {
    let (mut tasks, mut results) = (tasks.into_iter(), Vec::new());
    while tasks.len() > 0 {
        let batch: Vec<_> = tasks.by_ref().take(size).map(tokio::spawn).collect();
        for task in batch {
            results.push(task.await.unwrap_or_else(|error| Err(Gap::lasting(error.to_string()))));
        }
    }
    results
}
