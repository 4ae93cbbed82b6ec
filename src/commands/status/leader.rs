//! The leaders of the cluster's controllers, and what each serves.

use super::gap::{Gap, Reading};
use crate::{controller::endpoints::ServedScope, policy::form::Form};

#[derive(Clone)]
pub struct Controller {
    /// `NAMESPACE/NAME` of its pod.
    pub pod: String,
    /// The path of its pages, through the API server.
    pub pages: String,
    pub served: ServedScope,
}

impl Controller {
    pub fn form(&self) -> Form {
        Form::Controller { watches_all: self.served.watches_all, reads_secrets: self.served.reads_secrets }
    }
}

#[derive(Default)]
pub struct Controllers {
    pub leaders: Vec<Controller>,
    /// Set if there is a controller whose leader could not be asked.
    pub gap: Option<Gap>,
}

impl Controllers {
    /// `None` if no controller serves the namespace.
    pub fn serving(&self, namespace: &str) -> Option<Reading<Controller>> {
        let serves = |leader: &&Controller| leader.served.namespaces.as_ref().is_none_or(|all| all.contains(namespace));
        self.leaders.iter().find(serves).cloned().map(Ok).or(self.gap.clone().map(Err))
    }
}
