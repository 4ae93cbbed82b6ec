//! What the commands that read a live cluster share: connecting as kubectl does, checked names, and requests whose
//! failures are explained in the user's terms.

use std::{fmt, path::PathBuf, str::FromStr};

use http::StatusCode;
use kube::{
    config::{KubeConfigOptions, Kubeconfig},
    core::{
        Request,
        params::{GetParams, ListParams, Patch, PatchParams},
    },
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    k8s::{client::Api, collection::Pager, error::ApiError},
    model::{source::is_object_name, wording::shortened},
    workload::WorkloadKind,
};

/// The cluster and the namespace that the user chose. What is left out comes from the kubeconfig.
#[derive(Clone)]
pub struct ClusterChoice {
    pub namespace: Option<Name>,
    pub context: Option<String>,
    pub kubeconfig: Option<PathBuf>,
}

pub struct Connection {
    /// Its namespace is the chosen one, or else the context's.
    pub api: Api,
}

impl Connection {
    /// The namespace to look in. A kubeconfig can hold any text there, so it is checked before it goes into a URL.
    pub fn namespace(&self) -> Answer<Name> {
        let name = self.api.namespace.parse();
        name.map_err(|error| format!("the context's namespace is wrong: {error}. Fix it, or choose one with -n"))
    }
}

/// Sends no request yet.
pub async fn connect(choice: &ClusterChoice) -> Answer<Connection> {
    let config = load_config(choice).await.map_err(|error| {
        format!("cannot use the kubeconfig: {error}. Choose a file with --kubeconfig, and a context with --context")
    })?;
    let namespace = choice.namespace.as_ref().map(Name::to_string);
    let api = Api::new(config, namespace.as_deref());
    Ok(Connection { api: api.map_err(|error| format!("cannot connect with this kubeconfig: {error}"))? })
}

async fn load_config(choice: &ClusterChoice) -> Result<kube::Config, Box<dyn std::error::Error>> {
    let file = match (&choice.kubeconfig, &choice.context) {
        (Some(path), _) => Kubeconfig::read_from(path)?,
        (None, Some(_)) => Kubeconfig::read()?,
        // Like kubectl, this uses the pod's own token if there is no kubeconfig.
        (None, None) => return Ok(kube::Config::infer().await?),
    };
    let options = KubeConfigOptions { context: choice.context.clone(), ..KubeConfigOptions::default() };
    Ok(kube::Config::from_custom_kubeconfig(file, &options).await?)
}

/// The value, or a sentence for the user that says why it is not available.
pub type Answer<T> = Result<T, String>;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NameError {
    #[error("{0:?} is not a Kubernetes name, which may contain only a-z, 0-9, '-' and '.'")]
    Name(String),
    #[error("{0:?} is not a workload; write deployment/NAME, statefulset/NAME, daemonset/NAME or rollout/NAME")]
    Workload(String),
}

/// A valid Kubernetes name. It is checked when it is made, so it is safe as one segment of a URL's path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        if is_object_name(text) { Ok(Self(text.to_owned())) } else { Err(NameError::Name(text.to_owned())) }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadArgument {
    pub kind: WorkloadKind,
    pub name: Name,
}

impl FromStr for WorkloadArgument {
    type Err = NameError;

    /// Takes the kind in each of kubectl's spellings.
    fn from_str(text: &str) -> Result<Self, NameError> {
        let refused = || NameError::Workload(text.to_owned());
        let (kind, name) = text.split_once('/').ok_or_else(refused)?;
        let kind = WorkloadKind::spelt(kind).ok_or_else(refused)?;
        Ok(Self { kind, name: name.parse()? })
    }
}

const PAGE_SIZE: u32 = 250;

/// Builds requests for a resource under `root`, such as `/api/v1`, in one namespace or in all.
pub fn collection(root: &str, namespace: Option<&Name>, resource: &str) -> Request {
    let within = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    Request::new(format!("{root}{within}/{resource}"))
}

/// Where a command looks, in the words of a message about a list.
pub fn place(namespace: Option<&Name>) -> String {
    namespace.map_or("all namespaces".into(), |namespace| format!("namespace {namespace}"))
}

/// `attempt` is what was tried, in the words of a Role, such as "list pods".
pub fn explain(error: &ApiError, attempt: &str) -> String {
    match error {
        _ if error.is(StatusCode::FORBIDDEN) => format!("you may not {attempt}"),
        _ if error.is(StatusCode::UNAUTHORIZED) => "the API server refuses your credentials; log in again".into(),
        ApiError::Status(status) if !status.message.is_empty() => {
            format!("cannot {attempt}: {}", shortened(&status.message, 300))
        }
        _ => format!("cannot {attempt}: {error}"),
    }
}

pub fn workloads(kind: WorkloadKind, namespace: Option<&Name>) -> Request {
    collection(&format!("/apis/{}", kind.api_version()), namespace, kind.resource())
}

/// The Deployment from which a Rollout takes its template, if it names one that exists.
pub async fn get_workload_ref(api: &Api, rollout: &Value) -> Result<Option<Value>, ApiError> {
    let reference = &rollout["spec"]["workloadRef"];
    let name = |text: &Value| text.as_str()?.parse::<Name>().ok();
    let names = name(&rollout["metadata"]["namespace"]).zip(name(&reference["name"]));
    let Some((namespace, name)) = names.filter(|_| reference["kind"] == "Deployment") else { return Ok(None) };
    match api
        .call(workloads(WorkloadKind::Deployment, Some(&namespace)).get(&name.to_string(), &GetParams::default()))
        .await
    {
        Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
        other => other.map(Some),
    }
}

/// Puts the template of the `workloadRef` in the Rollout, and its selector if the Rollout has none.
pub fn copy_template(rollout: &mut Value, workload_ref: &Value) {
    if let Some(spec) = rollout["spec"].as_object_mut() {
        spec.insert("template".to_owned(), workload_ref["spec"]["template"].clone());
        spec.entry("selector").or_insert_with(|| workload_ref["spec"]["selector"].clone());
    }
}

pub async fn get_workload(
    api: &Api,
    namespace: &Name,
    WorkloadArgument { kind, name }: &WorkloadArgument,
) -> Answer<Value> {
    let json = api.call(workloads(*kind, Some(namespace)).get(&name.to_string(), &GetParams::default())).await;
    let mut json = json.map_err(|error| explain(&error, &format!("get {kind}/{name} in namespace {namespace}")))?;
    if let Some(workload_ref) =
        get_workload_ref(api, &json).await.map_err(|error| explain(&error, "get its Deployment"))?
    {
        copy_template(&mut json, &workload_ref);
    }
    Ok(json)
}

/// Reads every page. `keep` drops the items that are not wanted as they arrive, to save memory.
pub async fn list<T: DeserializeOwned, K>(
    api: &Api,
    collection: &Request,
    params: ListParams,
    keep: impl Fn(T) -> Option<K>,
) -> Result<Vec<K>, ApiError> {
    Pager::new(api, collection.clone(), params.limit(PAGE_SIZE)).collect(keep).await
}

/// Sends a merge patch in the name of the person who runs the command.
pub async fn merge_patch(api: &Api, collection: &Request, name: &Name, patch: &Value) -> Result<(), ApiError> {
    let params = PatchParams { field_manager: Some("kubectl-reroll".into()), ..PatchParams::default() };
    api.bytes(collection.patch(&name.to_string(), &params, &Patch::Merge(patch))).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_are_read_as_kubectl_spells_them() {
        for text in ["sts/db", "StatefulSet/db", "statefulsets.apps/db"] {
            assert_eq!(text.parse(), Ok(WorkloadArgument { kind: WorkloadKind::StatefulSet, name: Name("db".into()) }));
        }
        for text in ["db", "job/db", "/db"] {
            assert_eq!(text.parse::<WorkloadArgument>(), Err(NameError::Workload(text.into())));
        }
    }

    #[test]
    fn no_name_can_alter_a_url() {
        for text in ["", ".", "..", "a/b", "a/../../secrets", "a?watch=1", "a#b", "a%2Fb", "a b", "a:1", "a\n"] {
            assert_eq!(text.parse::<Name>(), Err(NameError::Name(text.into())));
            assert_eq!(format!("deploy/{text}").parse::<WorkloadArgument>(), Err(NameError::Name(text.into())));
        }
    }
}
