//! `reroll suspend` and `reroll resume`: annotate workloads, a Namespace, or the Namespace of each controller.

use std::time::Duration;

use kube::core::params::GetParams;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    cluster::{
        Answer, ClusterChoice, Connection, Name, WorkloadArgument, collection, connect, explain, get_workload,
        merge_patch, place, workloads,
    },
    status::{
        Query, SearchScope, Target,
        controllers::{Controller, Controllers, homes},
        find::find,
    },
};
use crate::{
    k8s::client::Api,
    model::{
        clock::Time,
        meta::{Annotations, MetadataOnly},
    },
    policy::{
        annotations::{SUSPEND, SUSPEND_REASON},
        defaults::{CLUSTER_PREFIX, Level, Suspension},
    },
};

/// A controller with a list of namespaces looks at them every 3 s.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(200);

pub struct Request {
    /// With none, it is about the namespace, or the cluster.
    pub workloads: Vec<WorkloadArgument>,
    pub all_namespaces: bool,
    pub controller_namespace: Option<Name>,
    /// `None` to resume.
    pub terms: Option<Terms>,
}

#[derive(Default)]
pub struct Terms {
    pub until: Option<Time>,
    pub reason: Option<String>,
}

#[derive(Default)]
pub struct Outcome {
    pub done: Vec<String>,
    /// What is not as the user asked.
    pub shortfalls: Vec<String>,
}

pub async fn set(choice: &ClusterChoice, request: &Request) -> Answer<Outcome> {
    let connection = connect(choice).await?;
    let query = Query {
        targets: request.workloads.iter().cloned().map(Target::Workload).collect(),
        all_namespaces: request.all_namespaces,
        controller_namespace: request.controller_namespace.clone(),
        ..Query::default()
    };
    let (scope, mut outcome) = (SearchScope::new(&query, &connection)?, Outcome::default());
    if request.workloads.is_empty() {
        request.set_above_the_workloads(&connection.api, scope.namespace.as_ref(), &mut outcome).await?;
    } else {
        request.set_on_the_workloads(&connection, &mut outcome).await?;
    }
    request.note_what_is_left(&connection.api, &scope, &mut outcome).await;
    Ok(outcome)
}

impl Request {
    fn level(&self) -> Level {
        match (self.workloads.is_empty(), self.all_namespaces) {
            (false, _) => Level::Workload,
            (true, false) => Level::Namespace,
            (true, true) => Level::Cluster,
        }
    }

    /// What an object with these annotations is to have, and the merge patch for that.
    fn change(&self, annotations: &Annotations) -> (Option<Suspension>, Value) {
        let (level, prefix) = (self.level(), if self.level() == Level::Cluster { CLUSTER_PREFIX } else { "" });
        let own =
            annotations.iter().filter_map(|(name, value)| Some((name.strip_prefix(prefix)?.to_owned(), value.clone())));
        let earlier = Suspension::of(&own.collect(), level);
        let suspension = self.terms.as_ref().map(|Terms { until, reason }| {
            let reason = reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty()).map(str::to_owned);
            Suspension { level, until: *until, reason }.added_to(earlier, Time::now())
        });
        let annotations = json!({
            format!("{prefix}{SUSPEND}"): suspension.as_ref().map(|it| it.until.map_or("true".into(), |time| time.to_string())),
            format!("{prefix}{SUSPEND_REASON}"): suspension.as_ref().map(|it| &it.reason),
        });
        (suspension, json!({"metadata": {"annotations": annotations}}))
    }

    fn describe(&self, subject: &str, suspension: Option<&Suspension>) -> String {
        match suspension.zip(self.terms.as_ref()) {
            Some((it, asked)) if it.until == asked.until => format!("{subject} is suspended{}.", it.terms()),
            Some((it, _)) => format!("{subject} was suspended for longer already, and stays so{}.", it.terms()),
            None => format!("{subject} is resumed."),
        }
    }

    async fn set_on_the_workloads(&self, connection: &Connection, outcome: &mut Outcome) -> Answer<()> {
        let (api, namespace, mut patches) = (&connection.api, connection.namespace()?, Vec::new());
        // A wrong name must show before anything is written.
        for argument in &self.workloads {
            let workload = get_workload(api, &namespace, argument).await?;
            let annotations =
                |object: &Value| Annotations::deserialize(&object["metadata"]["annotations"]).unwrap_or_default();
            let of_the_template = annotations(&workload["spec"]["template"]);
            let (suspension, mut patch) =
                self.change(&of_the_template.clone().into_iter().chain(annotations(&workload)).collect());
            // A change to the template would restart the pods, and the workload's annotation wins over it.
            if suspension.is_none() && of_the_template.contains_key(SUSPEND) {
                patch["metadata"]["annotations"][SUSPEND] = "false".into();
            }
            patches.push((argument, suspension, patch));
        }
        for (WorkloadArgument { kind, name }, suspension, patch) in patches {
            match merge_patch(api, &workloads(*kind, Some(&namespace)), name, &patch).await {
                Ok(()) => {
                    outcome.done.push(self.describe(&format!("{kind}/{name} in {namespace}"), suspension.as_ref()));
                }
                Err(error) => outcome.shortfalls.push(explain(&error, &format!("patch {kind}/{name}"))),
            }
        }
        if outcome.done.is_empty() { Err(outcome.shortfalls.join("; ")) } else { Ok(()) }
    }

    async fn set_above_the_workloads(&self, api: &Api, namespace: Option<&Name>, outcome: &mut Outcome) -> Answer<()> {
        let chosen = self.controller_namespace.as_ref();
        let holders = match namespace {
            Some(namespace) => vec![namespace.clone()],
            None => homes(api, chosen)
                .await
                .map_err(|it| explain(&it, &format!("list deployments in {}", place(chosen))))?,
        };
        if holders.is_empty() {
            return Err(format!(
                "found no controller in {}. Suspend a workload with a sidecar by its name",
                place(chosen)
            ));
        }
        let (namespaces, mut written) = (collection("/api/v1", None, "namespaces"), Vec::new());
        let subject = namespace.map_or("The cluster".to_owned(), |namespace| format!("Namespace {namespace}"));
        for holder in &holders {
            let failure = |error| explain(&error, &format!("get and patch namespace/{holder}"));
            let live =
                api.call::<MetadataOnly, _>(namespaces.get_metadata(&holder.to_string(), &GetParams::default())).await;
            let (suspension, patch) = self.change(&live.map_err(failure)?.metadata.annotations);
            merge_patch(api, &namespaces, holder, &patch).await.map_err(failure)?;
            outcome.done.push(self.describe(&subject, suspension.as_ref()));
            written.push(suspension);
        }
        outcome.done.dedup();
        let start = Instant::now();
        loop {
            let doubt = self.doubt(&Controllers::find(api, chosen, namespace).await, namespace, &written);
            if doubt.is_none() || start.elapsed() > LONGEST_WAIT {
                outcome.shortfalls.extend(doubt);
                return Ok(());
            }
            sleep(PAUSE).await;
        }
    }

    /// Set unless each controller that it concerns has taken it up.
    fn doubt(
        &self,
        controllers: &Controllers,
        namespace: Option<&Name>,
        written: &[Option<Suspension>],
    ) -> Option<String> {
        let namespace = namespace.map(Name::to_string);
        let leaders = match &namespace {
            Some(namespace) => controllers.serving(namespace).transpose().map(Vec::from_iter),
            None => controllers.read_failure.clone().map_or(Ok(controllers.leaders.clone()), Err),
        };
        let lags = |leader: &&Controller| {
            let defaults = leader.served.defaults.of(namespace.as_deref().unwrap_or_default(), false);
            let settings = if namespace.is_some() { defaults.namespace } else { defaults.cluster };
            !written.contains(&Suspension::of(&settings, self.level()))
        };
        match leaders {
            Err(read_failure) => Some(format!("the controller has not confirmed it: {}", read_failure.cause)),
            Ok(leaders) if leaders.is_empty() && self.terms.is_some() => {
                Some("no controller serves the namespace, so this holds nothing".to_owned())
            }
            Ok(leaders) => leaders.iter().find(lags).map(|leader| {
                format!("the controller {} has not taken it up. Check its version, and see its log", leader.pod)
            }),
        }
    }

    /// After a suspension, the sidecars that it does not hold. After a resume, the suspensions that remain.
    async fn note_what_is_left(&self, api: &Api, scope: &SearchScope, outcome: &mut Outcome) {
        let found = match find(api, scope).await {
            Ok(found) => found,
            Err(read_failure) => return outcome.shortfalls.push(read_failure.cause),
        };
        let workloads = found.workloads.iter().map(|found| &found.workload);
        if self.terms.is_none() {
            outcome.done.extend(found.freezes.iter().map(|freeze| format!("Still in force: {freeze}")));
            for workload in workloads {
                let own = workload.policy().policy.settings.suspension.filter(|it| it.level == Level::Workload);
                let place = workload.namespace();
                outcome
                    .done
                    .extend(own.map(|it| format!("Still in force: {workload} in {place} is suspended{}.", it.terms())));
            }
        } else if self.level() == Level::Workload {
            let unwatched = workloads.filter(|it| !it.uses_reroll());
            outcome.shortfalls.extend(unwatched.map(|it| format!("reroll does not watch {it}, so this holds nothing")));
        } else {
            outcome.shortfalls.extend(found.unlisted.into_iter().map(|it| format!("{}, to find sidecars", it.cause)));
            for workload in workloads.filter(|it| it.has_an_unsuspended_sidecar()) {
                let command = format!("reroll suspend -n {} {workload}", workload.namespace());
                outcome.shortfalls.push(format!("{workload} has a sidecar, so it is not held. To hold it: {command}"));
            }
        }
    }
}
