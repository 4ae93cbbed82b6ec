//! How a request to the API server fails, and what that means to the decision code.
//!
//! No error quotes a body, which could hold a Secret.

use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;

use super::response::ListMeta;
use crate::decide::{input::Access, output::Failure};

/// A source holds at most 1 MiB, which JSON's escapes can make six times as long.
pub const MAX_OBJECT_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the API server answered {}", .0.code)]
    Status(ApiStatus),
    #[error("the API server did not answer in time")]
    Deadline,
    #[error("the connection to the API server failed: {0}")]
    Connection(String),
    #[error("the API server's reply cannot be decoded, at byte {0}")]
    Decode(usize),
    #[error("the API server's reply is longer than {MAX_OBJECT_BYTES} bytes")]
    TooLong,
    #[error("its content could not be checked")]
    Unchecked,
    #[error("the request cannot be built")]
    Request,
}

/// Why there can be no client. No variant quotes a proxy's URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum ClientSetupError {
    #[error(transparent)]
    Credentials(#[from] kube::Error),
    #[error("the proxy's URL must start with http://, https:// or socks5://")]
    Proxy,
    #[error("tls-server-name is not a host name")]
    ServerName,
}

/// The API server's reason for a refusal.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ApiStatus {
    pub code: u16,
    pub message: String,
    pub metadata: ListMeta,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

impl ApiError {
    pub fn is(&self, code: StatusCode) -> bool {
        matches!(self, Self::Status(status) if status.code == code.as_u16())
    }

    /// A server that was only away or busy can go on where it was.
    pub fn is_passing(&self) -> bool {
        let is_busy = self.is(StatusCode::TOO_MANY_REQUESTS) || self.is(StatusCode::SERVICE_UNAVAILABLE);
        is_busy || matches!(self, Self::Deadline | Self::Connection(_))
    }

    /// With the server's own words if it `may_quote` them. Whatever answers for a Secret could put its values in those.
    pub fn explained(&self, may_quote: bool) -> String {
        match self {
            Self::Status(status) if may_quote && !status.message.is_empty() => format!("{self}: {}", status.message),
            _ => self.to_string(),
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Status(status) = self { status.retry_after } else { None }
    }

    pub fn connection(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::Connection(Self::innermost(error))
    }

    /// The outer causes only say that a layer failed.
    pub fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
        std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
    }
}

/// Reads JSON from the API server.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, ApiError> {
    let text = str::from_utf8(bytes).map_err(|error| ApiError::Decode(error.valid_up_to()))?;
    // serde's message would quote the value that it stumbled on.
    serde_json::from_str(text).map_err(|error| ApiError::Decode(error.column()))
}

/// `access` is the rule that the request needs.
pub fn classify(error: &ApiError, access: Access) -> Failure {
    let ApiError::Status(status) = error else { return Failure::Unanswered(error.to_string(), None) };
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
