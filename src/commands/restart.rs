//! `reroll restart`: gives pods the live config now, with the rights of the person who asks.
//!
//! It does what `kubectl rollout restart` would, or else evicts. `status` tells it what is stale, what is invalid, and
//! when a restart has ended.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    cluster::{Answer, ClusterChoice, Name, connect, explain, merge_patch, workloads},
    status::{
        Query, SearchScope, Survey,
        gather::{Gatherer, WorkloadFacts},
        report::{ConfigState, Report},
        wait::{self, WaitResult, look_once_reconciled},
    },
};
use crate::{
    decide::{hold::Hold, output::Failure, status::Doubt},
    k8s::{client::Api, patch::evict},
    model::{
        clock::Time,
        pod::Pod,
        stamp::{FORCED, RESTARTED_AT},
    },
    policy::action::Action,
    workload::{RolloutVerb, WorkloadKind},
};

const PAUSE: Duration = Duration::from_secs(1);

#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct RestartOptions {
    /// Only the workloads that are stale or unknown.
    pub stale: bool,
    pub force: bool,
    pub dry_run: bool,
    pub wait: bool,
    pub at_once: usize,
    /// For each workload, or for each pod that is evicted.
    pub timeout: Duration,
}

/// What one workload's restart takes. The steps come in this order.
#[derive(Debug, Default, PartialEq)]
struct Steps {
    /// The workload whose pod template gets a new time.
    template_of: Option<(WorkloadKind, String)>,
    restart_at: bool,
    /// By name and UID.
    evictions: Vec<(String, String)>,
}

/// One workload, as it is asked for again just before its turn.
struct Target {
    title: String,
    choice: ClusterChoice,
    query: Query,
}

/// Tells `say` of each thing that it has done. Returns what kept it from doing the rest.
pub async fn restart(
    choice: &ClusterChoice,
    query: &Query,
    options: &RestartOptions,
    say: &dyn Fn(&str),
) -> Answer<Vec<String>> {
    let connection = connect(choice).await?;
    let survey = look_once_reconciled(&connection.api, &SearchScope::new(query, &connection)?).await;
    let survey = survey.map_err(|read_failure| read_failure.cause)?;
    let mut problems: Vec<String> = survey.unlisted.iter().map(|it| it.cause.clone()).collect();
    let (mut targets, mut needs_a_restart) = (Vec::new(), false);
    for facts in &survey.workloads {
        let target = Target::of(facts, choice, query)?;
        let steps = steps_for(facts, options);
        needs_a_restart |= matches!(steps, Ok(Some(_)));
        match steps {
            Ok(Some(steps)) if options.dry_run => say(&format!("{} would be restarted{}.", target.title, steps.way())),
            Ok(Some(_)) => targets.push(target),
            Ok(None) => {}
            Err(cause) => problems.push(format!("{} is not restarted: {cause}", target.title)),
        }
    }
    if problems.is_empty() && !needs_a_restart {
        say(if options.stale { "No workload is stale or unknown." } else { "Found no workload to restart." });
    }
    for (index, batch) in targets.chunks(options.at_once).enumerate() {
        if let Err(problem) = restart_together(batch, options, say).await {
            let left = targets.len().saturating_sub((index + 1) * options.at_once);
            problems.push(problem);
            problems.extend((left > 0).then(|| format!("stopped there, with {left} of {} left", targets.len())));
            break;
        }
    }
    Ok(problems)
}

async fn restart_together(batch: &[Target], options: &RestartOptions, say: &dyn Fn(&str)) -> Answer<()> {
    for target in batch {
        target.restart(options, say).await.map_err(|cause| format!("{}: {cause}", target.title))?;
    }
    for target in batch.iter().filter(|_| options.wait || options.stale) {
        let waited = wait::wait(&target.choice, &target.query, options.timeout).await?.wait;
        if let Some(obstacle) = waited.obstacles.first() {
            return Err(format!(
                "{}{obstacle}",
                if waited.result == WaitResult::TimedOut { "timed out: " } else { "" }
            ));
        }
        say(&format!("{} has the live config.", target.title));
    }
    Ok(())
}

/// `None` if the workload needs no restart.
fn steps_for(facts: &WorkloadFacts, options: &RestartOptions) -> Answer<Option<Steps>> {
    let (workload, report) = (&facts.workload, Report::new(facts, &[], Time::now()));
    let pods = facts.pods.as_ref().map_err(|read_failure| read_failure.cause.clone())?;
    let mut pods: Vec<&Pod> = pods.iter().filter(|pod| pod.is_active()).collect();
    if options.stale {
        let behind = pods_behind(facts, &report);
        pods.retain(|pod| behind.contains(&pod.metadata.name.as_str()));
        if pods.is_empty() {
            // Or an outage of the controller would restart the whole cluster.
            let unknown = report.pods.iter().find(|group| group.state == ConfigState::Unknown);
            let unknown = unknown.filter(|_| !workload.is_replacing_pods(Time::now()));
            return unknown
                .and_then(|it| it.detail.as_ref())
                .map_or(Ok(None), |why| Err(format!("cannot tell: {why}")));
        }
    }
    if let Some(refusal) = refusal(facts, &report, options.force) {
        return Err(refusal);
    }
    let (object, action) = (&workload.object, workload.policy().policy.settings.action);
    let mut steps = Steps::default();
    match workload.kind {
        Some(_) if action == Action::Evict => {}
        Some(WorkloadKind::Rollout)
            if let Some(deployment) = object.workload_ref.as_ref().filter(|_| action != Action::Restart) =>
        {
            steps.template_of = Some((WorkloadKind::Deployment, deployment.name.clone()));
        }
        Some(WorkloadKind::Rollout) if action == Action::Restart || object.spec.workload_ref.is_some() => {
            steps.restart_at = true;
        }
        kind => steps.template_of = kind.map(|kind| (kind, object.metadata.name.clone())),
    }
    if steps == Steps::default() || object.updates_on_delete() {
        let comes_back = |pod: &&Pod| pod.metadata.controller().is_some_and(|it| !["Job", "Node"].contains(&&*it.kind));
        if !pods.iter().all(comes_back) {
            return Err("nothing would replace its pods after an eviction".into());
        }
        pods.sort_by_key(|pod| pod.is_ready());
        steps.evictions = pods.iter().map(|pod| (pod.metadata.name.clone(), pod.metadata.uid.clone())).collect();
    } else if options.stale && pods.iter().all(|pod| object.leaves_behind(&pod.metadata.name)) {
        return Err("its stale pods are below the partition. Lower that".into());
    }
    Ok(Some(steps))
}

/// Those that are stale, or may be, and that no rollout is about to replace.
fn pods_behind<'a>(facts: &'a WorkloadFacts, report: &'a Report) -> Vec<&'a str> {
    if facts.workload.is_replacing_pods(Time::now()) && report.failures.is_empty() {
        return Vec::new();
    }
    let stale = report.pods.iter().filter(|group| matches!(group.state, ConfigState::Stale | ConfigState::Held));
    let doubtful = facts.answers().filter(|(_, it)| matches!(it.doubt, Some(Doubt::EditedUnserved { .. })));
    stale.flat_map(|group| &group.names).map(String::as_str).chain(doubtful.map(|(pod, _)| pod)).collect()
}

fn refusal(facts: &WorkloadFacts, report: &Report, is_forced: bool) -> Option<String> {
    let workload = &facts.workload;
    if workload.kind == Some(WorkloadKind::CronJob) {
        return Some(format!("it has no pods to restart. Start a Job: {}", workload.command(RolloutVerb::Restart)));
    }
    if let Some(tool) = &report.delivered_by {
        return Some(format!("its config is delivered by {tool}"));
    }
    if workload.object.spec.paused {
        return Some(format!("it is paused. First: {}", workload.command(RolloutVerb::Resume)));
    }
    let fault = facts.answers().find_map(|(_, status)| status.fault).filter(|_| !is_forced)?;
    let told = facts.events.iter().flatten().find(|event| fault.cause().is_some_and(|it| event.has_reason(it)));
    let cause = told.map_or(Hold::meaning(fault), |event| event.message.trim_end_matches('.'));
    Some(format!("{cause}. To restart it anyway, add --force"))
}

impl Steps {
    fn way(&self) -> &'static str {
        if self.evictions.is_empty() { "" } else { ", by evictions" }
    }
}

impl Target {
    fn of(facts: &WorkloadFacts, choice: &ClusterChoice, query: &Query) -> Answer<Self> {
        let (workload, controller_namespace) = (&facts.workload, query.controller_namespace.clone());
        let namespace = workload.checked_namespace().map_err(|read_failure| read_failure.cause)?;
        Ok(Self {
            title: format!("{workload} in {namespace}"),
            choice: ClusterChoice { namespace: Some(namespace), ..choice.clone() },
            query: Query { targets: vec![workload.to_string().parse()?], controller_namespace, ..Query::default() },
        })
    }

    async fn restart(&self, options: &RestartOptions, say: &dyn Fn(&str)) -> Answer<()> {
        let connection = connect(&self.choice).await?;
        let (api, scope) = (&connection.api, SearchScope::new(&self.query, &connection)?);
        let survey = look_once_reconciled(api, &scope).await.map_err(|read_failure| read_failure.cause)?;
        let Some(facts) = survey.workloads.first() else { return Ok(()) };
        let Some(steps) = steps_for(facts, options)? else { return Ok(()) };

        // With fractions of a second, so that each restart changes the template.
        let now = Time::now().0.to_string();
        let mut annotations = json!({RESTARTED_AT: now});
        if options.force {
            annotations[FORCED] = now.into();
        }
        let patch = match steps.template_of {
            Some((kind, name)) => Some((kind, name, json!({"template": {"metadata": {"annotations": annotations}}}))),
            None => steps.restart_at.then(|| {
                // Argo compares it with the creation of each pod, in whole seconds.
                let spec = json!({"restartAt": (Time::now() + PAUSE).to_string()});
                (WorkloadKind::Rollout, facts.workload.metadata().name.clone(), spec)
            }),
        };
        if let Some((kind, name, spec)) = patch {
            let name = name.parse::<Name>().map_err(|error| error.to_string())?;
            let patched =
                merge_patch(api, &workloads(kind, scope.namespace.as_ref()), &name, &json!({"spec": spec})).await;
            patched.map_err(|error| explain(&error, &format!("patch {kind}/{name}")))?;
            say(&format!("{} is restarting.", self.title));
        }
        let mut known: Vec<String> = facts.pods.iter().flatten().map(|pod| pod.metadata.uid.clone()).collect();
        for (pod, uid) in &steps.evictions {
            let deadline = Instant::now() + options.timeout;
            if evict_within_the_budget(api, pod, uid, deadline).await? {
                say(&format!("{}: pod/{pod} is evicted.", self.title));
                known.push(wait_for_a_replacement(api, &scope, &known, deadline).await?);
            }
        }
        Ok(())
    }
}

/// False if the pod has gone meanwhile.
async fn evict_within_the_budget(api: &Api, pod: &str, uid: &str, deadline: Instant) -> Answer<bool> {
    loop {
        match evict(api, pod, uid).await {
            Ok(()) => return Ok(true),
            Err(Failure::Outdated) => return Ok(false),
            Err(Failure::Unanswered(_, Some(pause))) if Instant::now() < deadline => sleep(pause).await,
            Err(Failure::Unanswered(_, Some(_))) => {
                return Err(format!("timed out: a PodDisruptionBudget does not allow the eviction of pod/{pod}"));
            }
            Err(Failure::Unanswered(cause, _) | Failure::Refused(cause)) => {
                return Err(format!("cannot evict pod/{pod}: {cause}"));
            }
            Err(_) => return Err(format!("you may not evict pod/{pod}")),
        }
    }
}

/// Returns the UID of a pod that is not among the `known`, once it has been Ready for `reroll/settle`.
async fn wait_for_a_replacement(api: &Api, scope: &SearchScope, known: &[String], deadline: Instant) -> Answer<String> {
    let mut gatherer = Gatherer::new(api);
    while Instant::now() < deadline {
        sleep(PAUSE).await;
        // An owner that is found from its pods is not found while it has none.
        for facts in Survey::take(api, &mut gatherer, scope).await.map(|it| it.workloads).unwrap_or_default() {
            let (settle, now) = (facts.workload.policy().policy.settings.turns.settle, Time::now());
            let failures = Report::new(&facts, &[], now).failures;
            for pod in facts.pods.iter().flatten().filter(|pod| pod.is_active() && !known.contains(&pod.metadata.uid)) {
                if let Some(failure) = failures.iter().find(|failure| failure.pods.contains(&pod.metadata.name)) {
                    return Err(format!("pod/{}: {}", pod.metadata.name, failure.detail));
                }
                if pod.is_ready() && pod.well_since().is_some_and(|since| now.since(since) >= settle) {
                    return Ok(pod.metadata.uid.clone());
                }
            }
        }
    }
    Err("timed out: the evicted pod has no Ready replacement".into())
}
