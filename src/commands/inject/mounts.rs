//! The application's mounts that the sidecar gets too: those of the paths that it watches, and those of the token
//! files for its HTTP reloads. It mounts each at the same place as the application does.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{
    InjectTarget, Warnings,
    options::SidecarForm,
    sidecar::{self, SERVICE_ACCOUNT_PATH},
};
use crate::{
    commands::{json, workload::watched_paths},
    manifest::Error,
    model::pod::{Container, SIDECAR, VolumeMount, deepest_mount},
    policy::{
        action::Reload,
        annotations::{CONTAINERS, WATCH},
    },
};

/// The mounts to copy into the sidecar, each at a different path.
pub fn mounts_of_paths<'a>(
    target: &'a InjectTarget<'_>,
    webhooks: Webhooks<'_>,
    warnings: &mut Warnings,
) -> Result<Vec<AppMount<'a>>, Error> {
    let mut found: Vec<AppMount<'_>> = Vec::new();
    for path in watched_paths(&target.policy) {
        let holder = watchable_mount(target, webhooks, path).map_err(|cause| target.about_setting(WATCH, cause))?;
        let Some(holder) = holder else { continue };
        warn_of_volumes_below(target, path, holder, warnings);
        if !found.iter().any(|earlier| earlier.mount.mount_path == holder.mount.mount_path) {
            found.push(holder);
        }
    }
    Ok(found)
}

/// `None` if a webhook will add the mount.
fn watchable_mount<'a>(
    target: &'a InjectTarget<'_>,
    webhooks: Webhooks<'_>,
    path: &str,
) -> Result<Option<AppMount<'a>>, String> {
    let refusal = |cause: &str| format!("the sidecar cannot watch {path}: {cause}");
    let Some(holder) = AppMount::holding(target, path) else {
        if webhooks.will_mount(path).map_err(|cause| refusal(&cause))? {
            return Ok(None);
        }
        return Err(format!(
            "no volume holds {path}, so the sidecar cannot see it; watch a path at or below a mountPath. \
             If an admission webhook mounts it in every container, pass --webhook-mounts"
        ));
    };
    holder.check_can_be_copied().map_err(|cause| refusal(&cause))?;
    if !holder.mount.is_whole_volume() && holder.is_written_by_the_kubelet() {
        return Err(refusal("a subPath mount never changes; watch the ConfigMap or Secret by name"));
    }
    Ok(Some(holder))
}

/// The application sees another volume's files below `path`, but the sidecar does not.
fn warn_of_volumes_below(target: &InjectTarget<'_>, path: &str, holder: AppMount<'_>, warnings: &mut Warnings) {
    for other in &holder.container.volume_mounts {
        let is_below = other != holder.mount && Path::new(&other.mount_path).starts_with(path);
        if is_below && !watched_paths(&target.policy).any(|path| other.holds(path)) {
            let cause = format!("{} is another volume, which {path} does not cover; list it too", other.mount_path);
            warnings.add(target.about_setting(WATCH, cause));
        }
    }
}

/// A token file, with the mount through which its container sees it.
pub struct TokenFile<'a> {
    pub path: &'a str,
    pub holder: AppMount<'a>,
}

impl TokenFile<'_> {
    /// A message about this file.
    pub fn about(&self, target: &InjectTarget<'_>, cause: &str) -> Error {
        about_token(target, &self.holder.container.name, self.path, cause)
    }

    /// The file's path inside its volume.
    pub fn path_in_volume(&self) -> PathBuf {
        let below_mount = Path::new(self.path).strip_prefix(&self.holder.mount.mount_path).unwrap_or(Path::new(""));
        Path::new(&self.holder.mount.sub_path).components().chain(below_mount.components()).collect()
    }
}

/// Every token file for which the sidecar needs one of the application's volumes.
pub fn find_token_files<'a>(target: &'a InjectTarget<'_>, webhooks: Webhooks<'_>) -> Result<Vec<TokenFile<'a>>, Error> {
    let mut tokens = Vec::new();
    for (container, reload) in target.policy.actions().reloads() {
        let (Some(container), Reload::Http(http)) = (container, reload) else { continue };
        let Some(path) = http.token_file.as_deref() else { continue };
        let holder = AppMount::holding_in(target, container, path);
        if is_service_account_token(path, holder) {
            continue;
        }
        if holder.is_none()
            && webhooks.will_mount(path).map_err(|cause| about_token(target, container, path, &cause))?
        {
            continue;
        }
        let holder = holder.ok_or_else(|| {
            let cause = "no volume of that container holds it, so the sidecar cannot read it; mount it from a Secret. \
                If an admission webhook mounts it in every container, pass --webhook-mounts";
            about_token(target, container, path, cause)
        })?;
        let token = TokenFile { path, holder };
        check_can_be_mounted(&token)
            .map_err(|cause| token.about(target, &format!("the sidecar cannot read it: {cause}")))?;
        tokens.push(token);
    }
    Ok(tokens)
}

/// Adds the tokens' mounts to those that the sidecar already shares with the application.
///
/// Each container has its own file tree, but the sidecar must fit all of their mounts into one.
pub fn add_token_mounts<'a>(
    target: &InjectTarget<'_>,
    tokens: &[TokenFile<'a>],
    mounts: &mut Vec<AppMount<'a>>,
) -> Result<(), Error> {
    for token in tokens {
        if mounts.iter().any(|mount| mount.is_same_as(&token.holder)) {
            continue;
        }
        if let Some(other) = mounts.iter().find(|mount| mount.overlaps(&token.holder)) {
            let cause = format!(
                "the sidecar cannot mount both the volume {} at {} and {}'s volume {} at {}; move one of them",
                token.holder.mount.name,
                token.holder.mount.mount_path,
                other.container.name,
                other.mount.name,
                other.mount.mount_path,
            );
            return Err(token.about(target, &cause));
        }
        mounts.push(token.holder);
    }
    Ok(())
}

/// The sidecar has a token of the pod's service account at the usual path, unless the container puts another there.
fn is_service_account_token(path: &str, holder: Option<AppMount<'_>>) -> bool {
    let is_replaced =
        holder.is_some_and(|holder| Path::new(&holder.mount.mount_path).starts_with(SERVICE_ACCOUNT_PATH));
    Path::new(path) == Path::new(SERVICE_ACCOUNT_PATH).join("token") && !is_replaced
}

fn check_can_be_mounted(token: &TokenFile<'_>) -> Result<(), String> {
    let TokenFile { path, holder } = token;
    holder.check_can_be_copied()?;
    let is_the_mount_itself = Path::new(path) == Path::new(&holder.mount.mount_path);
    if holder.is_written_by_the_kubelet() {
        if is_the_mount_itself && holder.mount.is_whole_volume() {
            return Err("it is the volume's folder; name the file inside it".to_owned());
        }
    } else if is_the_mount_itself && !holder.mount.is_whole_volume() {
        return Err("the sidecar starts first, and if the file does not exist yet, the kubelet would create the \
            subPath as a folder; mount the folder that holds the file"
            .to_owned());
    }
    Ok(())
}

fn about_token(target: &InjectTarget<'_>, container: &str, path: &str, cause: &str) -> Error {
    target.about_setting(CONTAINERS, format!("{container}: tokenFile {path}: {cause}"))
}

/// One volume mount of one of the application's containers.
#[derive(Clone, Copy)]
pub struct AppMount<'a> {
    pub container: &'a Container,
    pub mount: &'a VolumeMount,
    pod_spec: &'a Value,
}

impl<'a> AppMount<'a> {
    /// The deepest mount at or above `path` in any container. In a tie the first main container wins.
    pub fn holding(target: &'a InjectTarget<'_>, path: &str) -> Option<Self> {
        let (container, mount) = target.workload.spec.mount_holding(path)?;
        Some(Self { container, mount, pod_spec: target.pod_spec() })
    }

    /// The deepest mount at or above `path` in the container of that name.
    fn holding_in(target: &'a InjectTarget<'_>, container: &str, path: &str) -> Option<Self> {
        let named = target.workload.spec.all_containers().filter(|found| found.name == container);
        let (container, mount) = deepest_mount(named, path)?;
        Some(Self { container, mount, pod_spec: target.pod_spec() })
    }

    /// Whether both put the same files at the same path.
    fn is_same_as(&self, other: &Self) -> bool {
        let (one, other) = (self.mount, other.mount);
        one.name == other.name
            && one.sub_path == other.sub_path
            && Path::new(&one.mount_path) == Path::new(&other.mount_path)
    }

    /// Whether one of the two is at or below the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.mount.holds(&other.mount.mount_path) || other.mount.holds(&self.mount.mount_path)
    }

    /// The volume's entry in the pod spec. Null for a StatefulSet's claim template, which has none.
    pub fn volume(&self) -> &'a Value {
        json::named(&self.pod_spec["volumes"], &self.mount.name).unwrap_or(&Value::Null)
    }

    /// Whether the kubelet writes the volume's files from ConfigMaps and Secrets.
    pub fn is_written_by_the_kubelet(&self) -> bool {
        ["configMap", "secret", "projected"].iter().any(|kind| self.volume().get(kind).is_some())
    }

    /// Fails with the reason if the sidecar cannot have the same mount.
    fn check_can_be_copied(&self) -> Result<(), String> {
        if let Some(own) = sidecar::own_path_overlapping(&self.mount.mount_path) {
            return Err(format!("its mount overlaps the sidecar's own {own}; mount the volume elsewhere"));
        }
        if !self.mount.sub_path_expr.is_empty() {
            return Err("its subPathExpr needs the application's variables; mount the whole volume".to_owned());
        }
        if !self.mount.is_whole_volume() && self.volume().get("emptyDir").is_some() {
            return Err("the sidecar starts before anything writes to the emptyDir, so the kubelet would create \
                the subPath as a folder; mount the whole volume"
                .to_owned());
        }
        Ok(())
    }

    /// The same mount, for the sidecar.
    pub fn read_only_copy(&self) -> Value {
        let mut copy = json!({"name": self.mount.name, "mountPath": self.mount.mount_path, "readOnly": true});
        if !self.mount.sub_path.is_empty() {
            copy["subPath"] = self.mount.sub_path.as_str().into();
        }
        if self.propagation().is_some_and(|mode| mode != "None") {
            copy["mountPropagation"] = "HostToContainer".into();
        }
        copy
    }

    fn propagation(&self) -> Option<&'a str> {
        let mounts = json::items(&json::container(self.pod_spec, &self.container.name)?["volumeMounts"]);
        mounts.iter().find(|mount| mount["mountPath"] == self.mount.mount_path)?["mountPropagation"].as_str()
    }
}

const VAULT_PREFIX: &str = "vault.hashicorp.com/";
const VAULT_DEFAULT_PATH: &str = "/vault/secrets";

/// What is known of the admission webhooks that mount paths in the pod which no volume in the manifest holds.
///
/// The sidecar sees such a path only if the webhook mounts it there too. `inject` cannot add the mount: the API server
/// refuses a template that mounts a volume which it does not have.
#[derive(Clone, Copy)]
pub struct Webhooks<'a> {
    pub target: &'a InjectTarget<'a>,
    pub form: SidecarForm,
    /// The user has said with `--webhook-mounts` that one mounts the missing paths.
    pub mount_missing_paths: bool,
}

impl Webhooks<'_> {
    /// Whether a webhook mounts `path` in the sidecar. Fails with the reason if one mounts it in other containers only.
    fn will_mount(self, path: &str) -> Result<bool, String> {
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
