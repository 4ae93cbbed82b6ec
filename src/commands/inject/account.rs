//! The service account that gets the sidecar's permissions, and who else would hold them.
//!
//! A pod has one account for all its containers. One that runs as `default` gets an account of its own. A named account
//! stays, since cloud identities, Vault and service meshes trust it by that name, and no manifest shows that.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::{Value, json};

use super::{messages::Warnings, metadata, options::AccountChoice, record::InjectionRecord, target::InjectTarget};
use crate::{
    commands::{
        json::{self, items},
        workload::{DEFAULT_ACCOUNT, WorkloadManifest, service_account},
    },
    manifest::{Error, ManifestObject},
    model::source::{Source, SourceKind, is_object_name},
    policy::uses,
};

const AUTOMOUNT: &str = "automountServiceAccountToken";
const PULL_SECRETS: &str = "imagePullSecrets";

/// The account that a workload's pods run as after the injection.
pub struct Account {
    pub name: String,
    /// Set if `inject` creates it.
    pub object: Option<Value>,
}

/// What the input shows of service accounts, by their names.
#[derive(Default)]
pub struct Accounts<'a>(BTreeMap<&'a str, Mentions<'a>>);

#[derive(Default)]
struct Mentions<'a> {
    objects: Vec<&'a ManifestObject<'a>>,
    /// Each binding, with the namespace of the account that it means.
    bindings: Vec<(&'a ManifestObject<'a>, Option<&'a str>)>,
    /// Each workload that runs as it, with the sources that its pods get anyway.
    workloads: Vec<(&'a ManifestObject<'a>, OnceCell<BTreeSet<Source>>)>,
}

impl<'a> Accounts<'a> {
    pub fn find(objects: &'a [ManifestObject<'a>]) -> Self {
        let mut found = Self::default();
        for object in objects.iter().filter(|it| !metadata::is_generated(it.value) && !it.is_made_by_a_controller()) {
            if let Some(path) = object.template_path() {
                let account = service_account(&object.at(path)["spec"]);
                found.0.entry(account).or_default().workloads.push((object, OnceCell::new()));
            } else if let Some(name) = object.name().filter(|_| object.kind == "ServiceAccount") {
                found.0.entry(name).or_default().objects.push(object);
            } else if ["RoleBinding", "ClusterRoleBinding"].contains(&object.kind) {
                for subject in items(&object.value["subjects"]).iter().filter(|it| it["kind"] == "ServiceAccount") {
                    let namespace = subject["namespace"].as_str().or(object.namespace());
                    let name = subject["name"].as_str().unwrap_or_default();
                    found.0.entry(name).or_default().bindings.push((object, namespace));
                }
            }
        }
        found
    }

    /// Chooses the account, and has the pod template in `value` name it. `own_name` is for one that `inject` creates.
    pub fn assign(
        &self,
        target: &InjectTarget<'_>,
        own_name: &str,
        value: &mut Value,
        record: &mut InjectionRecord,
        warnings: &mut Warnings,
    ) -> Result<Account, Error> {
        let named = named_before(&target.workload, record).to_owned();
        let before = if named.is_empty() { DEFAULT_ACCOUNT } else { &named };
        let moves = match record.account {
            AccountChoice::Auto if before == DEFAULT_ACCOUNT => {
                if !has_moved(&target.workload, record) {
                    self.check_leaving_the_default(target, own_name, warnings)?;
                }
                true
            }
            AccountChoice::Auto => self.check_sharing(target, before, warnings).map(|()| false)?,
            AccountChoice::Own => true,
            AccountChoice::Keep => false,
        };
        if !moves {
            restore(value, &target.workload, record);
            return Ok(Account { name: before.to_owned(), object: None });
        }
        if !is_object_name(before) {
            return Err(
                target.about_pod_spec("serviceAccountName", format!("{before:?} cannot name a service account"))
            );
        }

        let metadata = metadata::beside(&target.workload.object, own_name);
        let mut object = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, AUTOMOUNT: false});
        if let Some(secrets) = self.object(before, target).and_then(|account| account.value.get(PULL_SECRETS)) {
            object[PULL_SECRETS] = secrets.clone();
        }
        // The API server copies the name to the old field, and falls back on that. A later apply removes only what an
        // earlier one wrote, so without it here the pods could not leave this account.
        set_names(value, &target.workload, Some(own_name), Some(own_name));
        record.former_account = Some(named.clone());
        Ok(Account { name: own_name.to_owned(), object: Some(object) })
    }

    fn object(&self, name: &str, target: &InjectTarget<'_>) -> Option<&ManifestObject<'_>> {
        self.0.get(name)?.objects.iter().copied().find(|object| object.may_be_in(target.workload.object.namespace()))
    }

    /// Fails if the input shows that the pods would lose something.
    fn check_leaving_the_default(
        &self,
        target: &InjectTarget<'_>,
        own_name: &str,
        warnings: &mut Warnings,
    ) -> Result<(), Error> {
        let mut bindings = self.0.get(DEFAULT_ACCOUNT).into_iter().flat_map(|mentions| &mentions.bindings);
        let binding = bindings.find(|(_, namespace)| target.workload.object.may_be_in(*namespace));
        let is_annotated = |account: &&ManifestObject<'_>| {
            account.strings(&["metadata", "annotations"]).keys().any(|name| !name.starts_with("kubectl."))
        };
        let annotated = self.object(DEFAULT_ACCOUNT, target).filter(is_annotated);
        let grantor = binding.map(|(binding, _)| binding.title());
        if let Some(grantor) = grantor.or(annotated.map(|_| "an annotation on that account".to_owned())) {
            return Err(target.about_object(format!(
                "its pods run as the service account default, and would lose what {grantor} gives them in an account \
                 of their own. Set a serviceAccountName, and move that there. Or pass --service-account=own if they do \
                 not need it, or --service-account=keep to let every pod on default have the sidecar's permissions"
            )));
        }
        warnings.add(target.about_object(format!(
            "its pods move from the service account default to {own_name}, so that no other pod gains the sidecar's \
             permissions. The application gets no API token there. If it needs the imagePullSecrets, bindings or cloud \
             identity of default, set a serviceAccountName that has them. To silence this, pass --service-account=own"
        )));
        Ok(())
    }

    /// Fails if a container other than the sidecar would get to read a Secret that it has no part in.
    fn check_sharing(&self, target: &InjectTarget<'_>, account: &str, warnings: &mut Warnings) -> Result<(), Error> {
        const WAYS_ON: &str = "Pass --service-account=own to move these pods to a new account, or --service-account=keep \
            to accept it";
        let by_default = self.object(account, target).is_none_or(|account| account.value[AUTOMOUNT] != false);
        let has_a_token = |spec: &Value| spec[AUTOMOUNT].as_bool().unwrap_or(by_default);
        let reads_all = target.policy.patterns.iter().any(|pattern| pattern.kind == SourceKind::Secret);
        if reads_all && has_a_token(target.pod_spec()) {
            return Err(target.about_object(format!(
                "a name pattern would let the application read every Secret in the namespace, with the token of the \
                 service account {account}. List the names, or set {AUTOMOUNT}: false. {WAYS_ON}"
            )));
        }

        let mut sharer = None;
        for (other, sources) in self.0.get(account).into_iter().flat_map(|mentions| &mentions.workloads) {
            let spec = &other.at(other.template_path().unwrap_or_default())["spec"];
            let is_another = other.kind != target.workload.object.kind || other.name() != target.workload.object.name();
            if !(is_another && other.may_be_in(target.workload.object.namespace()) && has_a_token(spec)) {
                continue;
            }
            let is_new_to_it = |source: &&Source| !sources.get_or_init(|| sources_of(other)).contains(source);
            let secret = target.policy.sources.keys().filter(|it| it.kind == SourceKind::Secret).find(is_new_to_it);
            if let Some(secret) = secret.map(Source::to_string).or(reads_all.then(|| "every Secret".to_owned())) {
                return Err(target.about_object(format!(
                    "{} has a token of the service account {account} too, and would get to read {secret}. Give each \
                     its own serviceAccountName. {WAYS_ON}",
                    other.title()
                )));
            }
            sharer = sharer.or(Some(other));
        }
        if let Some(other) = sharer {
            warnings.add(target.about_object(format!(
                "{} has a token of the service account {account} too, and so gets the sidecar's permissions. Give each \
                 its own serviceAccountName. {WAYS_ON}",
                other.title()
            )));
        }
        Ok(())
    }
}

fn sources_of(object: &ManifestObject<'_>) -> BTreeSet<Source> {
    let workload = WorkloadManifest::read(object).ok().flatten();
    workload.iter().flat_map(|workload| uses::find(&workload.spec)).map(|found| found.source).collect()
}

/// Whether the pods are on an account that `inject` created. The user may have named another since.
fn has_moved(workload: &WorkloadManifest<'_>, record: &InjectionRecord) -> bool {
    record.former_account.is_some() && service_account(workload.pod_spec()).contains(metadata::SUFFIX)
}

/// The account that the user's manifest names. Empty if it names none.
fn named_before<'a>(workload: &'a WorkloadManifest<'_>, record: &'a InjectionRecord) -> &'a str {
    let spec = workload.pod_spec();
    match &record.former_account {
        Some(former) if has_moved(workload, record) => former,
        _ if spec["serviceAccountName"].is_null() && spec["serviceAccount"].is_null() => "",
        _ => service_account(spec),
    }
}

/// Puts the pods back on the account that they had before an earlier run moved them.
pub fn restore(value: &mut Value, workload: &WorkloadManifest<'_>, record: &mut InjectionRecord) {
    if record.former_account.is_some() {
        set_names(value, workload, Some(named_before(workload, record)).filter(|name| !name.is_empty()), None);
        record.former_account = None;
    }
}

fn set_names(value: &mut Value, workload: &WorkloadManifest<'_>, name: Option<&str>, in_the_old_field: Option<&str>) {
    json::map_at(value, &[workload.template_path, &["spec"]].concat(), |spec| {
        json::set(spec, "serviceAccountName", name.map(Value::from));
        json::set(spec, "serviceAccount", in_the_old_field.map(Value::from));
    });
}
