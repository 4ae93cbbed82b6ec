//! The value of `--run-as-user`.

use std::{fmt, str::FromStr};

/// Who decides the sidecar's user.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RunAs {
    /// `inject` names a user only where the sidecar needs a certain one.
    #[default]
    Auto,
    /// The cluster gives all containers of a pod the same user, as OpenShift does.
    Assigned,
    Id(u32),
}

impl FromStr for RunAs {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "assigned" => Ok(Self::Assigned),
            // Kubernetes takes user IDs up to the largest `i32`.
            _ => match text.parse::<i32>() {
                Ok(id) if id > 0 => Ok(Self::Id(id.unsigned_abs())),
                _ => Err("expected auto, assigned, or a user ID from 1 to 2147483647"),
            },
        }
    }
}

impl fmt::Display for RunAs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Assigned => f.write_str("assigned"),
            Self::Id(id) => write!(f, "{id}"),
        }
    }
}
