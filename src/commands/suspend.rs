//! `reroll suspend` and `reroll resume`: annotate workloads, a Namespace, or the Namespace of each controller.

use std::time::Duration;

use serde_json::{Map, Value, json};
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
    model::clock::Time,
    policy::{
        annotations::{SUSPEND, SUSPEND_REASON, SUSPEND_UNTIL},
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

    fn suspension(&self) -> Option<Suspension> {
        let Terms { until, reason } = self.terms.as_ref()?;
        let reason = reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty()).map(str::to_owned);
        Some(Suspension { level: self.level(), until: *until, reason })
    }

    /// What a merge patch needs. It removes the terms of an earlier suspension.
    fn annotations(&self) -> Map<String, Value> {
        let prefix = if self.level() == Level::Cluster { CLUSTER_PREFIX } else { "" };
        let suspension = self.suspension();
        let values = [
            (SUSPEND, suspension.as_ref().map(|_| "true".to_owned())),
            (SUSPEND_UNTIL, suspension.as_ref().and_then(|it| it.until).map(|until| until.to_string())),
            (SUSPEND_REASON, suspension.and_then(|it| it.reason)),
        ];
        values.into_iter().map(|(name, value)| (format!("{prefix}{name}"), json!(value))).collect()
    }

    fn describe(&self, subject: &str) -> String {
        match self.suspension() {
            Some(suspension) => format!("{subject} is suspended{}.", suspension.terms()),
            None => format!("{subject} is resumed."),
        }
    }

    async fn set_on_the_workloads(&self, connection: &Connection, outcome: &mut Outcome) -> Answer<()> {
        let (api, namespace, mut patches) = (&connection.api, connection.namespace()?, Vec::new());
        // A wrong name must show before anything is written.
        for argument in &self.workloads {
            let (workload, mut annotations) = (get_workload(api, &namespace, argument).await?, self.annotations());
            let template = &workload["spec"]["template"]["metadata"]["annotations"];
            // A change to the template would restart the pods, and the workload's annotation wins over it.
            if self.terms.is_none() && template.get(SUSPEND).is_some() {
                annotations.insert(SUSPEND.to_owned(), "false".into());
            }
            patches.push((argument, json!({"metadata": {"annotations": annotations}})));
        }
        for (WorkloadArgument { kind, name }, patch) in patches {
            match merge_patch(api, &workloads(*kind, Some(&namespace)), name, &patch).await {
                Ok(()) => outcome.done.push(self.describe(&format!("{kind}/{name} in {namespace}"))),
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
        let patch = json!({"metadata": {"annotations": self.annotations()}});
        for holder in &holders {
            let patched = merge_patch(api, &collection("/api/v1", None, "namespaces"), holder, &patch).await;
            patched.map_err(|error| explain(&error, &format!("patch namespace/{holder}")))?;
        }
        outcome.done.push(self.describe(&namespace.map_or("The cluster".to_owned(), |it| format!("Namespace {it}"))));
        let start = Instant::now();
        loop {
            let doubt = self.doubt(&Controllers::find(api, chosen, namespace).await, namespace);
            if doubt.is_none() || start.elapsed() > LONGEST_WAIT {
                outcome.shortfalls.extend(doubt);
                return Ok(());
            }
            sleep(PAUSE).await;
        }
    }

    /// Set unless each controller that it concerns has taken it up.
    fn doubt(&self, controllers: &Controllers, namespace: Option<&Name>) -> Option<String> {
        let namespace = namespace.map(Name::to_string);
        let leaders = match &namespace {
            Some(namespace) => controllers.serving(namespace).transpose().map(Vec::from_iter),
            None => controllers.read_failure.clone().map_or(Ok(controllers.leaders.clone()), Err),
        };
        let lags = |leader: &&Controller| {
            let defaults = leader.served.defaults.of(namespace.as_deref().unwrap_or_default(), false);
            let settings = if namespace.is_some() { defaults.namespace } else { defaults.cluster };
            Suspension::of(&settings, self.level()) != self.suspension()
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
        } else if self.level() != Level::Workload {
            outcome.shortfalls.extend(found.unlisted.into_iter().map(|it| format!("{}, to find sidecars", it.cause)));
            for workload in workloads.filter(|it| it.has_sidecar() && !it.policy().policy.settings.is_suspended()) {
                let command = format!("reroll suspend -n {} {workload}", workload.namespace());
                outcome.shortfalls.push(format!("{workload} has a sidecar, so it is not held. To hold it: {command}"));
            }
        }
    }
}
