//! What lets the sidecar use the API: its service account, its Roles and bindings, and the admission policy that
//! limits them.
//!
//! A pod has one account for all its containers. One that runs as `default` gets an account of its own. A named account
//! stays, since cloud identities, Vault and service meshes trust it by that name, and no manifest shows that.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::{Value, json};

use super::{
    InjectTarget, Warnings,
    generated::{self, NAME_SUFFIX, generated_metadata, metadata_beside, metadata_needed_by},
    options::{AccountChoice, AdmissionPolicy, InjectionRecord},
    user::{self, User},
};
use crate::{
    commands::{
        json::{self, items},
        workload::{DEFAULT_ACCOUNT, WorkloadManifest, service_account},
    },
    manifest::{Error, ManifestObject},
    model::{
        digest::Digest,
        pod::SIDECAR,
        source::{Source, SourceKind, is_object_name},
    },
    policy::{
        annotations::{CHECKSUM, LAST_CHANGE, SYNC},
        rights::{self, Right, Verb},
        uses,
    },
    workload::WorkloadKind,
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
pub struct Accounts<'a> {
    by_name: BTreeMap<&'a str, Mentions<'a>>,
    roles: Vec<&'a ManifestObject<'a>>,
}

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
        for object in objects.iter().filter(|it| !generated::is_generated(it.value) && !it.is_made_by_a_controller()) {
            if let Some(path) = object.template_path() {
                let account = service_account(&object.at(path)["spec"]);
                found.by_name.entry(account).or_default().workloads.push((object, OnceCell::new()));
            } else if let Some(name) = object.name().filter(|_| object.kind == "ServiceAccount") {
                found.by_name.entry(name).or_default().objects.push(object);
            } else if ["RoleBinding", "ClusterRoleBinding"].contains(&object.kind) {
                for (name, namespace) in items(&object.value["subjects"]).iter().filter_map(account_of) {
                    found.by_name.entry(name).or_default().bindings.push((object, namespace.or(object.namespace())));
                }
            } else if ["Role", "ClusterRole"].contains(&object.kind) {
                found.roles.push(object);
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
                check_name_patterns(
                    target,
                    own_name,
                    has_a_token(target.pod_spec(), false),
                    "Or pass --service-account=own to accept it",
                )?;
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
            restore_account(value, &target.workload, record);
            return Ok(Account { name: before.to_owned(), object: None });
        }
        if !is_object_name(before) {
            return Err(
                target.about_pod_spec("serviceAccountName", format!("{before:?} cannot name a service account"))
            );
        }

        let metadata = metadata_beside(&target.workload.object, own_name);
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
        self.by_name
            .get(name)?
            .objects
            .iter()
            .copied()
            .find(|object| object.may_be_in(target.workload.object.namespace()))
    }

    /// Fails if the input shows that the pods would lose something.
    fn check_leaving_the_default(
        &self,
        target: &InjectTarget<'_>,
        own_name: &str,
        warnings: &mut Warnings,
    ) -> Result<(), Error> {
        let mut bindings = self.by_name.get(DEFAULT_ACCOUNT).into_iter().flat_map(|mentions| &mentions.bindings);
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
        let token = if has_a_token(target.pod_spec(), false) {
            "The application asks for a token, and so has them too"
        } else {
            "The application gets no API token there"
        };
        warnings.add(target.about_object(format!(
            "its pods move from the service account default to {own_name}, so that no other pod gains the sidecar's \
             permissions. {token}. If it needs the imagePullSecrets, bindings or cloud \
             identity of default, set a serviceAccountName that has them. To silence this, pass --service-account=own"
        )));
        Ok(())
    }

    /// Fails if the admission policy would limit a `patch` that the input already gives the account. It cannot tell that
    /// one from the sidecar's.
    pub fn check_its_own_patch(&self, target: &InjectTarget<'_>, account: &str, rights: &[Right]) -> Result<(), Error> {
        let namespace = target.workload.object.namespace();
        let bindings = self.by_name.get(account).into_iter().flat_map(|mentions| &mentions.bindings);
        let bindings: Vec<_> = bindings.filter(|(_, its)| target.workload.object.may_be_in(*its)).collect();
        let is_bound = |role: &&&ManifestObject<'_>| {
            let names_it = |to: &Value| to["kind"] == role.kind && to["name"].as_str() == role.name();
            role.may_be_in(namespace) && bindings.iter().any(|(binding, _)| names_it(&binding.value["roleRef"]))
        };
        let roles: Vec<_> = self.roles.iter().filter(is_bound).collect();
        for right in rights.iter().filter(|right| needs_the_policy(right)) {
            let grants = |verb: &str, is_narrow: bool| {
                let counts = |rule: &Value| covers(rule, right, verb) && is_narrow_for(rule, right) == is_narrow;
                roles.iter().find(|role| items(&role.value["rules"]).iter().any(counts))
            };
            let is_exempt = grants("update", true).or(grants("update", false)).or(grants("patch", false)).is_some();
            if let Some(role) = grants("patch", true).filter(|_| !is_exempt) {
                return Err(target.about_object(format!(
                    "the admission policy would limit the patch on {} that {} gives the service account {account}. Add \
                     the verb update to that rule, which the policy leaves alone. Or pass --admission-policy=false",
                    right.resource,
                    role.title()
                )));
            }
        }
        Ok(())
    }

    /// Fails if a container other than the sidecar would get to read a Secret that it has no part in.
    fn check_sharing(&self, target: &InjectTarget<'_>, account: &str, warnings: &mut Warnings) -> Result<(), Error> {
        const WAYS_ON: &str = "Pass --service-account=own to move these pods to a new account, or --service-account=keep \
            to accept it";
        let by_default = self.object(account, target).is_none_or(|account| account.value[AUTOMOUNT] != false);
        check_name_patterns(target, account, has_a_token(target.pod_spec(), by_default), WAYS_ON)?;
        let reads_all = reads_all_secrets(target);
        let mut sharer = None;
        for (other, sources) in self.by_name.get(account).into_iter().flat_map(|mentions| &mentions.workloads) {
            let spec = &other.at(other.template_path().unwrap_or_default())["spec"];
            let is_another = other.kind != target.workload.object.kind || other.name() != target.workload.object.name();
            if !(is_another && other.may_be_in(target.workload.object.namespace()) && has_a_token(spec, by_default)) {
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

/// The name and the namespace of the service account that a binding's subject stands for.
fn account_of(subject: &Value) -> Option<(&str, Option<&str>)> {
    let name = subject["name"].as_str()?;
    match subject["kind"].as_str()? {
        "ServiceAccount" => Some((name, subject["namespace"].as_str())),
        "User" => {
            let (namespace, name) = name.strip_prefix("system:serviceaccount:")?.split_once(':')?;
            Some((name, Some(namespace)))
        }
        _ => None,
    }
}

/// Whether a container other than the sidecar has a token that the API server accepts. One for another audience is not.
fn has_a_token(pod_spec: &Value, is_mounted_by_default: bool) -> bool {
    let is_for_the_api = |source: &Value| {
        source.get("serviceAccountToken").is_some_and(|token| {
            token["audience"].as_str().is_none_or(|audience| audience.is_empty() || audience.contains("kubernetes"))
        })
    };
    let containers = items(&pod_spec["initContainers"]).iter().chain(items(&pod_spec["containers"]));
    let mut mounts = containers.filter(|it| it["name"] != SIDECAR).flat_map(|it| items(&it["volumeMounts"]));
    let holds_a_token = |mount: &Value| {
        let volume = items(&pod_spec["volumes"]).iter().find(|volume| volume["name"] == mount["name"]);
        volume.is_some_and(|volume| items(&volume["projected"]["sources"]).iter().any(is_for_the_api))
    };
    pod_spec[AUTOMOUNT].as_bool().unwrap_or(is_mounted_by_default) || mounts.any(holds_a_token)
}

fn reads_all_secrets(target: &InjectTarget<'_>) -> bool {
    target.policy.patterns.iter().any(|pattern| pattern.kind == SourceKind::Secret)
}

fn check_name_patterns(target: &InjectTarget<'_>, account: &str, has_a_token: bool, way_on: &str) -> Result<(), Error> {
    if !(has_a_token && reads_all_secrets(target)) {
        return Ok(());
    }
    Err(target.about_object(format!(
        "a name pattern would let the application read every Secret in the namespace, with the token of the service \
         account {account}. List the names, or set {AUTOMOUNT}: false and mount no token. {way_on}"
    )))
}

/// Whether a Role's rule grants `verb` on an object that `right` is about.
fn covers(rule: &Value, right: &Right, verb: &str) -> bool {
    let lists = |field: &str, word: &str| items(&rule[field]).iter().any(|it| it == word || it == "*");
    let names = items(&rule["resourceNames"]);
    let has_a_name =
        names.is_empty() || right.names.is_empty() || right.names.iter().any(|it| names.iter().any(|name| name == it));
    lists("apiGroups", &right.group) && lists("resources", &right.resource) && lists("verbs", verb) && has_a_name
}

/// Whether the rule is no wider than the sidecar's own: for workloads by name, or for pods and not for all resources.
fn is_narrow_for(rule: &Value, right: &Right) -> bool {
    let is_for_all_resources = items(&rule["resources"]).iter().any(|it| it == "*");
    !items(&rule["resourceNames"]).is_empty() || (right.resource == "pods" && !is_for_all_resources)
}

fn sources_of(object: &ManifestObject<'_>) -> BTreeSet<Source> {
    let workload = WorkloadManifest::read(object).ok().flatten();
    workload.iter().flat_map(|workload| uses::find(&workload.spec)).map(|found| found.source).collect()
}

/// Whether the pods are on an account that `inject` created. The user may have named another since.
fn has_moved(workload: &WorkloadManifest<'_>, record: &InjectionRecord) -> bool {
    record.former_account.is_some() && service_account(workload.pod_spec()).contains(NAME_SUFFIX)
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
pub fn restore_account(value: &mut Value, workload: &WorkloadManifest<'_>, record: &mut InjectionRecord) {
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

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Gives permissions to the account of one workload.
pub struct Grantee<'a> {
    pub target: &'a InjectTarget<'a>,
    /// Of its Role.
    pub name: &'a str,
    pub account: &'a str,
    /// Its namespace, if that is known.
    pub home: Option<&'a str>,
}

impl Grantee<'_> {
    /// With a policy that `inject` prints, this leaves out what [`Self::limited_patch`] grants.
    pub fn role(&self, rights: &[Right], policy: AdmissionPolicy) -> [Value; 2] {
        let rules = rights.iter().map(|right| {
            let mut verbs = verbs_of(right);
            match policy {
                AdmissionPolicy::Included if needs_the_policy(right) => {
                    verbs.retain(|verb| *verb != Verb::Patch.name());
                }
                AdmissionPolicy::External if needs_the_policy(right) => verbs.push(LIMITED_VERB),
                _ => {}
            }
            rule(right, &verbs)
        });
        let metadata = metadata_beside(&self.target.workload.object, self.name);
        [role("Role", &metadata, rules.collect()), self.binding("Role", &metadata, None)]
    }

    /// Grants `patch` through a ClusterRole, which the binding confines to the namespace. `None` if nothing needs it.
    ///
    /// kubectl goes on after an object that it may not create. A Role would then grant `patch` with no policy to limit
    /// it. But whoever may not create the policy may not create a ClusterRole either, and what removes one removes both.
    pub fn limited_patch(&self, rights: &[Right]) -> Option<[Value; 2]> {
        let patching = rights.iter().filter(|right| needs_the_policy(right));
        let rules: Vec<Value> = patching.map(|right| rule(right, &[Verb::Patch.name(), LIMITED_VERB])).collect();
        rules.first()?;
        let name = cluster_wide_name(self.home, &json!(rules).to_string(), self.name);
        let in_the_namespace = generated_metadata(&name, self.target.workload.object.namespace());
        let cluster_role = role("ClusterRole", &generated_metadata(&name, None), rules);
        Some([cluster_role, self.binding("ClusterRole", &in_the_namespace, None)])
    }

    /// For the sources in another `namespace`. `None` if the workload's own is not known.
    pub fn role_in(&self, namespace: &str, rights: &[Right]) -> Option<[Value; 2]> {
        let name = cluster_wide_name(Some(self.home?), "", self.name);
        let metadata = metadata_needed_by(&self.target.workload.object, &name, Some(namespace));
        let rules = rights.iter().map(|it| rule(it, &verbs_of(it)));
        Some([role("Role", &metadata, rules.collect()), self.binding("Role", &metadata, self.home)])
    }

    /// A subject with no namespace is in the binding's, wherever that is installed.
    fn binding(&self, role_kind: &str, metadata: &Value, namespace_of_the_account: Option<&str>) -> Value {
        let mut subject = json!({"kind": "ServiceAccount", "name": self.account});
        if let Some(namespace) = namespace_of_the_account {
            subject["namespace"] = namespace.into();
        }
        json!({
            "apiVersion": format!("{RBAC_GROUP}/v1"),
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": role_kind, "name": metadata["name"]},
            "subjects": [subject],
        })
    }
}

/// Workloads of several namespaces can have one name, so the namespace comes first. If it is not known, a digest of
/// `content` does, and two installs share only objects that are equal.
pub fn cluster_wide_name(home: Option<&str>, content: &str, name: &str) -> String {
    home.map_or_else(|| format!("{:.8}.{name}", Digest::of(content)), |home| format!("{home}.{name}"))
}

fn needs_the_policy(right: &Right) -> bool {
    let is_a_workload = WorkloadKind::ALL.iter().any(|kind| kind.resource() == right.resource);
    (is_a_workload || right.resource == "pods") && right.allows(Verb::Patch)
}

fn verbs_of(right: &Right) -> Vec<&'static str> {
    right.verbs.iter().map(|verb| verb.name()).collect()
}

fn role(kind: &str, metadata: &Value, rules: Vec<Value>) -> Value {
    json!({"apiVersion": format!("{RBAC_GROUP}/v1"), "kind": kind, "metadata": metadata, "rules": Value::from(rules)})
}

fn rule(right: &Right, verbs: &[&str]) -> Value {
    let mut rule = json!({"apiGroups": [right.group], "resources": [right.resource]});
    if !right.names.is_empty() {
        rule["resourceNames"] = json!(right.names);
    }
    rule["verbs"] = json!(verbs);
    rule
}

/// For a workload that gets a Role.
pub fn warn_of_name_patterns(target: &InjectTarget<'_>, warnings: &mut Warnings) {
    let matched: BTreeSet<&str> = target.policy.patterns.iter().filter_map(|pattern| pattern.kind.resource()).collect();
    for resource in matched {
        warnings.add(target.about_object(format!(
            "a name pattern lets its service account read all {resource} in the namespace; \
             list the names to avoid that"
        )));
    }
}

/// In the workload's own namespace. `user` is the one that the sidecar runs as.
pub fn rights_of(target: &InjectTarget<'_>, user: User) -> Vec<Right> {
    let (policy, workload) = (&target.policy, &target.workload);
    let can_read_volume = |volume: &str| user::user_can_read(target.pod_spec(), volume, user);
    let mut rights = rights::needed(policy, workload.kind.zip(workload.object.name()), can_read_volume);
    let rollout = workload.rollout.as_ref().and_then(ManifestObject::name);
    rights.extend(rollout.into_iter().flat_map(|name| rights::on_a_borrower(policy, name)));
    rights.extend(workload.optional_rights(policy));
    rights
}

const LIMITED_VERB: &str = "reroll-annotations-only";
pub const POLICY_KINDS: [&str; 2] = ["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"];

const POLICY_API_VERSION: &str = "admissionregistration.k8s.io/v1";
const POD_NAME_CLAIM: &str = "authentication.kubernetes.io/pod-name";
/// The API server counts a DaemonSet's template changes here, and ignores what a client sends.
const DAEMON_SET_COUNTER: &str = "deprecated.daemonset.template.generation";

/// The ValidatingAdmissionPolicy that limits the sidecar's `patch` to reroll's own annotations.
///
/// It names no account, workload or namespace. The rule that grants `patch` also grants a made-up verb, and the policy
/// applies to whoever holds that verb. The limit therefore survives any renaming, and no user's text enters CEL.
pub fn admission_policy_and_binding(name: &str) -> [Value; 2] {
    let metadata = generated_metadata(name, None);
    let updates = |api_version: &str, resources: &[&str]| {
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        json!({
            "apiGroups": [group], "apiVersions": [version], "operations": ["UPDATE"], "resources": resources, "scope": "*",
        })
    };
    let spec = json!({
        "failurePolicy": "Fail",
        "matchConstraints": {
            "matchPolicy": "Equivalent",
            "namespaceSelector": {},
            "objectSelector": {},
            "resourceRules": [
                updates("apps/v1", &WorkloadKind::BUILT_IN.map(WorkloadKind::resource)),
                updates(WorkloadKind::Rollout.api_version(), &[WorkloadKind::Rollout.resource()]),
                updates("v1", &["pods"]),
            ],
        },
        "matchConditions": match_conditions(),
        "variables": policy_variables(),
        "validations": validations(),
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    [
        json!({"apiVersion": POLICY_API_VERSION, "kind": POLICY_KINDS[0], "metadata": metadata, "spec": spec}),
        json!({"apiVersion": POLICY_API_VERSION, "kind": POLICY_KINDS[1], "metadata": metadata, "spec": binding}),
    ]
}

fn named_expression(name: &str, expression: &str) -> Value {
    json!({"name": name, "expression": expression})
}

/// The policy must not apply to an account that has wider permissions from elsewhere. Such an account has something
/// that reroll never grants: `update`, or `patch` on more objects than reroll asks for.
/// The API server's cost limit allows two authorization checks in one expression, so there are two expressions.
fn match_conditions() -> [Value; 2] {
    const IS_ACCOUNT: &str = "request.userInfo.username.startsWith('system:serviceaccount:')";
    let limited = format!(
        "{IS_ACCOUNT} &&\n\
         authorizer.requestResource.check('{LIMITED_VERB}').allowed() &&\n\
         !authorizer.requestResource.check('update').allowed()"
    );
    let narrow = format!(
        "{IS_ACCOUNT} &&\n\
         !authorizer.group(request.kind.kind == 'Pod' ? '' : request.resource.group)\n  \
         .resource(request.kind.kind == 'Pod' ? '*' : request.resource.resource)\n  \
         .namespace(request.namespace).check('patch').allowed()"
    );
    [named_expression("holds-the-limited-grant", &limited), named_expression("holds-no-wider-patch", &narrow)]
}

/// `dyn` lets the checks range over every field, also over those of later Kubernetes versions.
fn policy_variables() -> Vec<Value> {
    let mut variables = vec![named_expression("isPod", "request.kind.kind == 'Pod'")];
    for (age, object) in [("new", "object"), ("old", "oldObject")] {
        let annotations = |of: &str| format!("variables.{age}{of}.?annotations.orValue({{}})");
        variables.extend([
            named_expression(&format!("{age}Spec"), &format!("dyn({object}).spec")),
            named_expression(&format!("{age}Meta"), &format!("dyn({object}).metadata")),
            named_expression(&format!("{age}Annotations"), &annotations("Meta")),
            named_expression(&format!("{age}Template"), &format!("variables.{age}Spec.?template.orValue({{}})")),
            named_expression(
                &format!("{age}TemplateMeta"),
                &format!("variables.{age}Template.?metadata.orValue({{}})"),
            ),
            named_expression(&format!("{age}TemplateAnnotations"), &annotations("TemplateMeta")),
        ]);
    }
    let free =
        format!("variables.isPod ? ['{SYNC}'] : request.kind.kind == 'DaemonSet' ? ['{DAEMON_SET_COUNTER}'] : []");
    variables.push(named_expression("freeAnnotations", &free));
    variables
}

fn validations() -> Vec<Value> {
    let own_pod =
        format!("!variables.isPod ||\nrequest.name in request.userInfo.?extra[?'{POD_NAME_CLAIM}'].orValue([])");
    let checks = [
        (own_pod, "another pod"),
        (unchanged_except("Meta", "['annotations', 'generation', 'managedFields']"), "metadata"),
        (unchanged_except("Annotations", "variables.freeAnnotations"), "other annotations"),
        (unchanged_except("Spec", "['template', 'restartAt']"), "the spec"),
        (unchanged_except("Template", "['metadata']"), "the pod template's spec"),
        (unchanged_except("TemplateMeta", "['annotations']"), "the pod template's metadata"),
        (
            unchanged_except("TemplateAnnotations", &format!("['{CHECKSUM}', '{LAST_CHANGE}']")),
            "other template annotations",
        ),
    ];
    let validation = |(expression, what): (String, &str)| {
        let message = format!("this account may set only reroll's annotations, and may not change {what}");
        json!({"expression": expression, "message": message, "reason": "Forbidden"})
    };
    checks.into_iter().map(validation).collect()
}

/// CEL for: the old and the new map are equal, apart from the keys in the list `free`.
fn unchanged_except(map: &str, free: &str) -> String {
    let (new, old) = (format!("variables.new{map}"), format!("variables.old{map}"));
    format!(
        "{old}.all(k, k in {free} || k in {new}) &&\n\
         {new}.all(k, k in {free} ||\n  k in {old} && {new}[k] == {old}[k])"
    )
}
