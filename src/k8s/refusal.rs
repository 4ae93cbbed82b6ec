//! What a failed request means to the decision code.

use super::error::Error;
use crate::decide::{input::Access, outcome::Failure};

/// `access` is the rule that the request needs.
pub fn classify(error: &Error, access: Access) -> Failure {
    let Error::Status(status) = error else { return Failure::Unanswered(error.to_string(), None) };
    match status.code {
        404 | 409 => Failure::Outdated,
        // All that the server says of a failed `test`. A policy's refusal has the same code, and gives its reason.
        422 if status.message.starts_with("the server rejected our request") => Failure::Outdated,
        403 if is_from_rbac(&status.message, &access) => Failure::Denied(access),
        401 | 429 | 502..=504 => Failure::Unanswered(error.to_string(), status.retry_after),
        _ if status.message.is_empty() => Failure::Unanswered(error.to_string(), status.retry_after),
        _ => Failure::Refused(status.message.clone()),
    }
}

/// An admission webhook can answer 403 too, and no rule would help against that.
fn is_from_rbac(message: &str, access: &Access) -> bool {
    access.verbs.split(", ").any(|verb| message.contains(&format!("cannot {verb} resource")))
}
