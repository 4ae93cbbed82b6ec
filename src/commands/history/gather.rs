//! Reads a workload and its revisions from the cluster.

use kube::core::params::ListParams;
use serde_json::Value;

use super::{
    report::RolloutHistory,
    stored::{StoredRevision, StoredWorkload},
};
use crate::commands::cluster::{
    Answer, ClusterChoice, WorkloadArgument, collection, connect, explain, get_workload, list,
};

pub async fn history(choice: &ClusterChoice, argument: &WorkloadArgument) -> Answer<RolloutHistory> {
    let connection = connect(choice).await?;
    let namespace = connection.namespace()?;
    let kind = argument.kind;
    // serde's errors quote the value that they could not read, which may be a password in the template.
    let unreadable = |_| format!("the API server's answer for {kind}/{} is not a {}", argument.name, kind.kind());
    let json = get_workload(&connection.api, &namespace, argument).await?;
    let workload = StoredWorkload::read(kind, &json).map_err(unreadable)?;

    let resource = if kind.has_replica_sets() { "replicasets" } else { "controllerrevisions" };
    let revisions = collection("/apis/apps/v1", Some(&namespace), resource);
    let params = ListParams::default().labels(&workload.selector);
    let listed = list(&connection.api, &revisions, params, |json: Value| StoredRevision::read(&workload, &json)).await;
    let revisions = listed.map_err(|error| explain(&error, &format!("list {resource} in namespace {namespace}")))?;
    Ok(RolloutHistory::new(&workload, &revisions))
}
