//! The body of a message to the webhook, in each format. It is made of notices, and those hold no value of a Secret.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{model::wording, runtime::events::PendingEvent};

/// For the lines of a burst. A chat service rejects a long message, and nobody would read it.
const ROOM_FOR_LINES: usize = 3000;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum MessageFormat {
    /// For Slack and Google Chat
    Text,
    /// An Adaptive Card, for a Workflow of Microsoft Teams
    Teams,
    /// A list of Events, for a program
    Json,
}

/// One Event that the webhook is told of.
pub struct Notification {
    pub namespace: String,
    pub event: PendingEvent,
}

impl MessageFormat {
    /// One message for all of the burst.
    pub fn body(self, burst: &[Notification]) -> Value {
        match self {
            // Google Chat refuses a message with any field that it does not know.
            Self::Text => json!({"text": summary(burst)}),
            Self::Teams => adaptive_card(&summary(burst)),
            Self::Json => json!({"events": burst.iter().map(Notification::fields).collect::<Vec<_>>()}),
        }
    }
}

impl Notification {
    fn line(&self) -> String {
        let PendingEvent { notice, about, .. } = &self.event;
        inert(&format!("{} for {} in {}: {}", notice.reason.name(), about.title(), self.namespace, notice.message))
    }

    fn fields(&self) -> Value {
        let PendingEvent { notice, about, time } = &self.event;
        json!({
            "time": time.to_string(),
            "type": if notice.reason.is_warning() { "Warning" } else { "Normal" },
            "reason": notice.reason.name(),
            "namespace": self.namespace,
            "kind": about.kind,
            "name": about.name,
            "message": notice.message,
        })
    }
}

/// For several notifications: a count of each reason, and then the lines that fit, with the Warnings first.
fn summary(burst: &[Notification]) -> String {
    if let [only] = burst {
        return only.line();
    }
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for notification in burst {
        *counts.entry(notification.event.notice.reason.name()).or_default() += 1;
    }
    let counts: Vec<String> = counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    let mut warnings_first: Vec<&Notification> = burst.iter().collect();
    warnings_first.sort_by_key(|notification| !notification.event.notice.reason.is_warning());
    let lines = wording::list(warnings_first.into_iter().map(Notification::line), "\n", ROOM_FOR_LINES);
    format!("{} Events: {}\n{lines}", burst.len(), counts.join(", "))
}

/// A notice can quote an annotation, and a pod can give its owner any name.
///
/// Slack and Google Chat make mentions and links of `<...>`. Teams makes links of `[...](...)`, and dates of `{{...}}`.
fn inert(text: &str) -> String {
    let one_line = text.replace(char::is_control, " ");
    one_line.replace('<', "‹").replace('>', "›").replace("](", "] (").replace("{{", "{ { ")
}

/// The stock Workflow posts each attachment as a card. A `TextRun` is not read as Markdown, as a `TextBlock` would be.
fn adaptive_card(text: &str) -> Value {
    let paragraph = |line| json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]});
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": text.lines().map(paragraph).collect::<Vec<_>>(),
    });
    json!({
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        clock::Time,
        meta::Owner,
        notice::{Notice, Reason},
    };

    impl Notification {
        pub fn example(reason: Reason, message: &str) -> Self {
            let about = Owner { kind: "Deployment".into(), name: "app".into(), ..Owner::default() };
            let event = PendingEvent { notice: Notice::once(reason, message), about, time: Time::EPOCH };
            Self { namespace: "shop".into(), event }
        }
    }

    #[test]
    fn quoted_text_stays_text_in_each_format() {
        let quoted = r#"<!channel> <at>a</at> [b](c) {{DATE(d)}} "e""#;
        let burst = [Notification::example(Reason::AnnotationInvalid, quoted)];
        let line = r#"AnnotationInvalid for deployment/app in shop: ‹!channel› ‹at›a‹/at› [b] (c) { { DATE(d)}} "e""#;
        assert_eq!(MessageFormat::Text.body(&burst), json!({"text": line}));

        let teams = MessageFormat::Teams.body(&burst);
        let attachment = &teams["attachments"][0];
        assert_eq!(attachment["contentType"], "application/vnd.microsoft.card.adaptive");
        assert_eq!([&teams["type"], &attachment["content"]["type"]], ["message", "AdaptiveCard"]);
        assert_eq!(attachment["content"]["body"][0]["inlines"], json!([{"type": "TextRun", "text": line}]));

        let event = json!({
            "time": Time::EPOCH.to_string(), "type": "Warning", "reason": "AnnotationInvalid",
            "namespace": "shop", "kind": "Deployment", "name": "app", "message": quoted,
        });
        assert_eq!(MessageFormat::Json.body(&burst), json!({"events": [event]}));
    }

    #[test]
    fn an_owners_name_cannot_add_a_line() {
        let mut notification = Notification::example(Reason::PodEvicted, "a");
        notification.event.about.name = "app\nRolloutFailed".into();
        assert_eq!(summary(&[notification]).lines().count(), 1);
    }

    #[test]
    fn a_burst_is_counted_and_shows_its_warnings_first() {
        let mut burst: Vec<_> = (0..999).map(|_| Notification::example(Reason::RolloutTriggered, "a")).collect();
        burst.push(Notification::example(Reason::RolloutFailed, "b"));
        let text = summary(&burst);
        let lines: Vec<&str> = text.lines().collect();
        assert_eq!(lines[0], "1000 Events: 1 RolloutFailed, 999 RolloutTriggered");
        assert_eq!(lines[1], "RolloutFailed for deployment/app in shop: b");
        assert_eq!(lines[lines.len() - 1], format!("{} more", 1000 - (lines.len() - 2)));
        assert!(text.len() < 4000 && MessageFormat::Teams.body(&burst).to_string().len() < 20_000);
    }
}
