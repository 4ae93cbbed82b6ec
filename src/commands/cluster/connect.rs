//! Finds the cluster and the namespace as kubectl does.

use std::path::PathBuf;

use kube::config::{KubeConfigOptions, Kubeconfig};

use super::{answer::Answer, names::Name};
use crate::k8s::client::Api;

/// The cluster and the namespace that the user chose. What is left out comes from the kubeconfig.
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
