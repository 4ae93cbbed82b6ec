//! Tells a chat of rollouts and failures. Nothing waits for it.

use std::time::Duration;

use http::StatusCode;
use serde_json::json;
use tokio::sync::mpsc;

use super::metrics::Metrics;
use crate::{k8s::outside::Receiver, runtime::events::PendingEvent};

const LONGEST_QUEUE: usize = 256;
/// Before the second and the third try.
const PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(10)];

pub struct Webhook {
    /// `None` without a URL.
    queue: Option<mpsc::Sender<String>>,
    metrics: Metrics,
}

impl Webhook {
    pub fn start(receiver: Option<Receiver>, metrics: Metrics) -> Self {
        let queue = receiver.map(|receiver| {
            let (sender, queue) = mpsc::channel(LONGEST_QUEUE);
            tokio::spawn(send_all(receiver, queue, metrics.clone()));
            sender
        });
        Self { queue, metrics }
    }

    pub fn tell(&self, namespace: &str, PendingEvent { notice, about, .. }: &PendingEvent) {
        let Some(queue) = self.queue.as_ref().filter(|_| notice.reason.is_warning() || notice.reason.is_an_outcome())
        else {
            return;
        };
        let text = format!("{} for {} in {namespace}: {}", notice.reason.name(), about.title(), notice.message);
        // Google Chat refuses a message with any field that it does not know.
        if queue.try_send(json!({"text": inert(&text)}).to_string()).is_err() {
            self.metrics.count_a_lost_message();
        }
    }
}

/// A notice can quote an annotation. Slack and Google Chat make mentions and links of `<...>`, and Teams of `[...](...)`.
fn inert(text: &str) -> String {
    text.replace('<', "‹").replace('>', "›").replace("](", "] (")
}

async fn send_all(receiver: Receiver, mut queue: mpsc::Receiver<String>, metrics: Metrics) {
    while let Some(json) = queue.recv().await {
        if let Err(cause) = send(&receiver, &json).await {
            tracing::warn!("cannot send a message to the webhook: {cause}");
            metrics.count_a_lost_message();
        }
    }
}

async fn send(receiver: &Receiver, json: &str) -> Result<(), String> {
    let mut pauses = PAUSES.into_iter();
    loop {
        let (cause, may_pass) = match receiver.post(json.to_owned()).await {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(status) => {
                (format!("it answered {status}"), status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS)
            }
            Err(cause) => (cause, true),
        };
        tokio::time::sleep(pauses.next().filter(|_| may_pass).ok_or(cause)?).await;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn quoted_text_makes_no_mention_and_no_link() {
        assert_eq!(super::inert("<!channel> <users/all> [a](https://b)"), "‹!channel› ‹users/all› [a] (https://b)");
    }
}
