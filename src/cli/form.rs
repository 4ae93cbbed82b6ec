//! The flags that tell `check` and `plan` of a controller.

use crate::policy::form::Form;

#[derive(clap::Args)]
pub struct FormFlags {
    /// reroll controller serves the workloads that have no sidecar
    #[arg(long)]
    controller: bool,
    /// The controller runs with this flag
    #[arg(long, requires = "controller")]
    auto_reload_all: bool,
    /// The controller runs with this flag
    #[arg(long, requires = "controller")]
    no_secrets: bool,
}

impl FormFlags {
    /// For the workloads that have no sidecar. Without a controller, they are taken to get one later.
    pub fn form(&self) -> Form {
        let controller = Form::Controller { watches_all: self.auto_reload_all, reads_secrets: !self.no_secrets };
        if self.controller { controller } else { Form::Sidecar }
    }
}
