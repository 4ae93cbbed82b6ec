//! Finds the cluster and the namespace as kubectl does.

use std::path::PathBuf;

use kube::config::{KubeConfigOptions, Kubeconfig};

use super::{
    answer::Answer,
    scope::{Name, Scope, WorkloadArgument},
};
use crate::k8s::client::Api;

/// What the user asked for on the command line.
pub struct Query {
    pub workload: Option<WorkloadArgument>,
    pub namespace: Option<Name>,
    pub all_namespaces: bool,
    pub context: Option<String>,
    pub kubeconfig: Option<PathBuf>,
}

pub async fn connect(query: &Query) -> Answer<(Api, Scope)> {
    let config = load_config(query).await.map_err(|error| {
        format!("cannot use the kubeconfig: {error}. Choose a file with --kubeconfig, and a context with --context")
    })?;
    let scope = scope(query, &config.default_namespace)?;
    let api = Api::new(config, None).map_err(|error| format!("cannot use the kubeconfig's credentials: {error}"))?;
    Ok((api, scope))
}

async fn load_config(query: &Query) -> Result<kube::Config, Box<dyn std::error::Error>> {
    let file = match (&query.kubeconfig, &query.context) {
        (Some(path), _) => Kubeconfig::read_from(path)?,
        (None, Some(_)) => Kubeconfig::read()?,
        // Like kubectl, this uses the pod's own token if there is no kubeconfig.
        (None, None) => return Ok(kube::Config::infer().await?),
    };
    let options = KubeConfigOptions { context: query.context.clone(), ..KubeConfigOptions::default() };
    Ok(kube::Config::from_custom_kubeconfig(file, &options).await?)
}

fn scope(query: &Query, default_namespace: &str) -> Answer<Scope> {
    if query.all_namespaces {
        return Ok(Scope::Cluster);
    }
    let namespace = match &query.namespace {
        Some(namespace) => namespace.clone(),
        None => default_namespace
            .parse()
            .map_err(|error| format!("the context's namespace is wrong: {error}. Fix it, or choose one with -n"))?,
    };
    Ok(match &query.workload {
        Some(workload) => Scope::Workload(namespace, workload.clone()),
        None => Scope::Namespace(namespace),
    })
}
