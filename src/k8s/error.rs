//! How a request to the API server fails. No error quotes a body, which could hold a Secret.

use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;

/// A source holds at most 1 MiB, which JSON's escapes can make six times as long.
pub const MAX_OBJECT_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the API server answered {}", .0.code)]
    Status(Status),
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
pub enum SetupError {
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
pub struct Status {
    pub code: u16,
    pub message: String,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn is(&self, code: StatusCode) -> bool {
        matches!(self, Self::Status(status) if status.code == code.as_u16())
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
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Error> {
    // serde's message would quote the value that it stumbled on.
    serde_json::from_slice(bytes).map_err(|error| Error::Decode(error.column()))
}
