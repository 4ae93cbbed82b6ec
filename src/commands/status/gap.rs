//! Something that `status` could not find out.

use http::StatusCode;

use crate::{commands::cluster::explain, k8s::error::ApiError};

pub type Reading<T> = Result<T, Gap>;

#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    /// A sentence for the user.
    pub cause: String,
    /// Asking again will not help, as with a missing permission. `--wait` gives up only on these.
    pub is_lasting: bool,
}

impl Gap {
    /// The controller takes a moment to hear of a new pod, and a new leader to read the cluster.
    pub fn of_a_controller(error: &ApiError) -> Self {
        Self::passing(format!("the controller has no verdict on the pod ({error}); if this lasts, see its log"))
    }

    pub fn lasting(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_lasting: true }
    }

    pub fn passing(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_lasting: false }
    }

    /// `attempt` is what was tried, in the words of a Role, such as "list pods".
    pub fn of(error: &ApiError, attempt: &str) -> Self {
        let lasting = [StatusCode::BAD_REQUEST, StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN];
        Self { cause: explain(error, attempt), is_lasting: lasting.into_iter().any(|code| error.is(code)) }
    }

    /// For a request for a sidecar's status. The API server passes it on, and answers 503 if it cannot.
    pub fn of_a_sidecar(error: &ApiError) -> Self {
        // The API server's own refusals have a message.
        if matches!(error, ApiError::Status(status) if status.code == 404 && status.message.is_empty()) {
            return Self::lasting(
                "the sidecar is older than 0.3.0, and has no status. To upgrade it, run reroll inject",
            );
        }
        if !matches!(error, ApiError::Deadline) && !error.is(StatusCode::SERVICE_UNAVAILABLE) {
            return Self::of(error, "get pods/proxy");
        }
        Self::passing(
            "the sidecar's metrics port does not answer. If that lasts, a NetworkPolicy, a firewall or a service mesh \
             probably keeps the API server from reaching it; allow that",
        )
    }
}
