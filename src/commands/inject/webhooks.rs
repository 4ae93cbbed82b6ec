//! Paths that no volume in the manifest holds, because an admission webhook mounts them when the pod is created.
//!
//! The sidecar sees such a path only if the webhook mounts it there too. `inject` cannot add the mount: the API server
//! refuses a template that mounts a volume which it does not have.

use std::path::Path;

use super::{form::SidecarForm, target::InjectTarget};
use crate::model::objects::pod::SIDECAR;

const VAULT_PREFIX: &str = "vault.hashicorp.com/";
const VAULT_DEFAULT_PATH: &str = "/vault/secrets";

/// What is known of the webhooks that will change one pod.
#[derive(Clone, Copy)]
pub struct Webhooks<'a> {
    pub target: &'a InjectTarget<'a>,
    pub form: SidecarForm,
    /// The user has said with `--webhook-mounts` that one mounts the missing paths.
    pub mount_missing_paths: bool,
}

impl Webhooks<'_> {
    /// Whether a webhook mounts `path` in the sidecar. Fails with the reason if one mounts it in other containers only.
    pub fn will_mount(self, path: &str) -> Result<bool, String> {
        if self.mount_missing_paths {
            return Ok(true);
        }
        if !self.vault_mounts(path) {
            return Ok(false);
        }
        let leaves_out_the_sidecar = |names: &str| !names.split(',').any(|name| name == SIDECAR);
        match self.form {
            SidecarForm::Native if self.vault_switch("agent-pre-populate") == Some(false) => Err(format!(
                "with {VAULT_PREFIX}agent-pre-populate off, Vault's injector mounts nothing in a native sidecar; \
                 use --sidecar plain"
            )),
            SidecarForm::Plain | SidecarForm::Mesh
                if self.vault_setting("agent-inject-containers").is_some_and(leaves_out_the_sidecar) =>
            {
                Err(format!("Vault's injector skips it; add {SIDECAR} to {VAULT_PREFIX}agent-inject-containers"))
            }
            _ => Ok(true),
        }
    }

    /// Vault's injector mounts one folder for all secrets, and one more for each secret that names its own.
    fn vault_mounts(self, path: &str) -> bool {
        let shared = self.vault_setting("secret-volume-path").unwrap_or(VAULT_DEFAULT_PATH);
        let prefix = format!("{VAULT_PREFIX}secret-volume-path-");
        let annotations = self.target.workload.template_annotations.iter();
        let own = annotations.filter(|(name, _)| name.starts_with(&prefix)).map(|(_, folder)| folder.as_str());
        let holds = |folder: &str| !folder.is_empty() && Path::new(path).starts_with(folder);
        self.vault_switch("agent-inject") == Some(true) && own.chain([shared]).any(holds)
    }

    fn vault_setting(&self, name: &str) -> Option<&str> {
        self.target.workload.template_annotations.get(&format!("{VAULT_PREFIX}{name}")).map(String::as_str)
    }

    /// The injector is a Go program, and takes these spellings.
    fn vault_switch(self, name: &str) -> Option<bool> {
        match self.vault_setting(name)?.to_ascii_lowercase().as_str() {
            "true" | "t" | "1" => Some(true),
            "false" | "f" | "0" => Some(false),
            _ => None,
        }
    }
}
