//! What it takes to deliver a change: each stale container's own action, gathered into one rollout and some reloads.
//!
//! [`Work`] is that sum. [`Delivery`] says in which way the rollout replaces the pod, and [`SeenReach`] which
//! containers a reload by signal reaches.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    rule::PodStanding,
    staleness::{Difference, Staleness},
    status::Doubt,
};
use crate::{
    model::{clock::Time, digest::Digest, pod::Pod, snapshot::KeyNames, source::Source, writers::Writers},
    policy::{
        Policy,
        action::{Action, Reload},
        annotations::CHECKSUM,
        containers::{Actions, Reach},
        uses::Frozen,
    },
    workload::{Workload, WorkloadKind},
};

const MAX_MANAGERS: usize = 10;

/// The keys that changed, by source. No keys means that the pod is unsure what it started with.
pub type Changes = BTreeMap<Source, KeyNames>;

/// Who wrote the keys of each source, as they are live.
pub type Authors = BTreeMap<Source, Writers>;

/// Whom a reload is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReloadReceiver {
    /// The containers that `reroll/action` reaches.
    Default,
    /// One that has an entry in `reroll/containers`.
    Container(String),
}

impl ReloadReceiver {
    /// The receiver that the container belongs to, with its reload. `None` if its action is no reload.
    pub fn of<'a>(container: &str, actions: Actions<'a>) -> Option<(Self, &'a Reload)> {
        let reload = actions.of(container).reload()?;
        let has_its_own = actions.own.contains_key(container);
        Some((if has_its_own { Self::Container(container.to_owned()) } else { Self::Default }, reload))
    }

    /// Such as "SIGHUP to nginx in the container web".
    pub fn describe(&self, reload: &Reload) -> String {
        match self {
            Self::Default => reload.to_string(),
            Self::Container(name) => format!("{reload} in the container {name}"),
        }
    }
}

/// Why a change needs a rollout.
#[derive(Clone, Debug, PartialEq)]
pub enum RolloutCause {
    /// That is the container's action.
    Chosen,
    /// The container's action is a reload, which cannot deliver the key.
    Frozen(Frozen),
    /// The reload in `reroll/action` does not reach this container.
    OutOfReach(String),
}

impl RolloutCause {
    fn of(difference: &Difference<'_>, actions: Actions<'_>) -> Self {
        let container = difference.container;
        let is_out_of_reach = actions.is_out_of_reach(container);
        let reload_was_meant = is_out_of_reach || actions.of(container).reload().is_some();
        match difference.frozen {
            Some(frozen) if reload_was_meant => Self::Frozen(frozen),
            None if is_out_of_reach => Self::OutOfReach(container.to_owned()),
            _ => Self::Chosen,
        }
    }
}

/// One reload, and the changes that it delivers.
#[derive(Clone, Debug, PartialEq)]
pub struct ReloadWork {
    pub reload: Reload,
    pub changes: Changes,
    /// Those that are stale.
    pub containers: BTreeSet<String>,
}

/// All that is needed to bring one pod up to date.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    /// Every change that the rollout, the reloads and the report are for.
    pub changes: Changes,
    pub authors: Authors,
    pub rollout: Option<RolloutCause>,
    pub reloads: BTreeMap<ReloadReceiver, ReloadWork>,
    /// Receivers of which some mounted file does not yet hold what its source holds.
    pub lagging: BTreeSet<ReloadReceiver>,
    /// Whether a container with the action `report` is stale.
    pub report: bool,
    /// Sources that were stale when they could last be read. The change may have been undone since.
    pub unconfirmed: BTreeSet<Source>,
    /// The kubelet gave the pod files of this source that were already outdated, and still serves them.
    pub undelivered: Option<Source>,
    /// Set if nothing shows that the pod has what is live. That is no reason for a restart.
    pub doubt: Option<Doubt>,
}

impl Work {
    /// Whether the pod runs the live config.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.unconfirmed.is_empty()
    }

    /// The first few field managers that wrote the changed keys.
    pub fn managers(&self) -> Vec<String> {
        let each = self.changes.iter().filter_map(|(source, keys)| Some(self.authors.get(source)?.of(keys.iter())));
        let all: BTreeSet<&str> = each.flatten().collect();
        all.into_iter().take(MAX_MANAGERS).map(str::to_owned).collect()
    }

    /// Adds what has changed in a source that is known to be up to date.
    pub(super) fn add(&mut self, source: &Source, staleness: &Staleness<'_>, actions: Actions<'_>) {
        let mut by_receiver: BTreeMap<ReloadReceiver, (&Reload, Vec<&Difference<'_>>)> = BTreeMap::new();
        for difference in &staleness.differences {
            match ReloadReceiver::of(difference.container, actions).filter(|_| difference.frozen.is_none()) {
                Some((receiver, reload)) => {
                    by_receiver.entry(receiver).or_insert((reload, Vec::new())).1.push(difference);
                }
                None if *actions.of(difference.container) == Action::Report => self.report = true,
                None if self.rollout.is_none() => self.rollout = Some(RolloutCause::of(difference, actions)),
                None => {}
            }
        }
        for (receiver, (reload, differences)) in by_receiver {
            let new = || ReloadWork { reload: reload.clone(), changes: Changes::new(), containers: BTreeSet::new() };
            let work = self.reloads.entry(receiver).or_insert_with(new);
            work.containers.extend(differences.iter().map(|difference| difference.container.to_owned()));
            work.changes.insert(source.clone(), keys_of(differences));
        }
        if !staleness.differences.is_empty() {
            self.changes.insert(source.clone(), keys_of(&staleness.differences));
        }
        let lagging = staleness.lagging.iter().filter_map(|container| ReloadReceiver::of(container, actions));
        self.lagging.extend(lagging.map(|(receiver, _)| receiver));
        if staleness.undelivered {
            self.undelivered = Some(source.clone());
        }
        if let Some(edited) = staleness.unserved_edit {
            self.doubt = Some(Doubt::EditedUnserved { source: source.clone(), edited });
        }
    }
}

fn keys_of<'a>(differences: impl IntoIterator<Item = &'a Difference<'a>>) -> KeyNames {
    differences.into_iter().filter_map(|difference| difference.key).collect::<BTreeSet<_>>().into()
}

/// The ways in which a stale pod is replaced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    /// A patch of the pod template.
    Template,
    /// An Argo Rollout's `restartAt`.
    Restart,
    Eviction,
}

impl Delivery {
    pub fn of(action: &Action, workload: Option<&Workload>) -> Self {
        match (action, workload) {
            (Action::Evict, _) => Self::Eviction,
            (Action::Restart, Some(workload)) if workload.kind == WorkloadKind::Rollout => Self::Restart,
            (_, Some(workload)) if !workload.has_a_template_to_patch() => Self::Restart,
            _ => Self::Template,
        }
    }
}

/// One pod, and what is live. They decide whether the pod may ask for its replacement.
pub struct DeliveryFacts<'a> {
    pub pod: &'a Pod,
    pub workload: Option<&'a Workload>,
    pub checksum: &'a str,
    pub now: Time,
}

impl DeliveryFacts<'_> {
    /// A pod counts as current if it may ask for its replacement, and as old if that is on its way already.
    pub fn standing(&self, delivery: Delivery, by_template: PodStanding) -> PodStanding {
        let current_if = |may_ask| if may_ask { PodStanding::Current } else { PodStanding::Old };
        match (delivery, by_template, self.workload) {
            (Delivery::Eviction, PodStanding::Unrollable, _) if would_be_recreated(self.pod) => PodStanding::Current,
            (Delivery::Eviction, PodStanding::Old, Some(workload)) => {
                current_if(workload.status.abort || workload.leaves_behind(&self.pod.metadata.name))
            }
            (Delivery::Restart, PodStanding::Current | PodStanding::Old, Some(workload)) => {
                let is_older_than = |restart: Option<Time>| restart > Some(self.pod.created());
                // A pod that a restart has left behind asks for another, unless a new template is replacing it.
                let is_left_to_a_canary = is_older_than(workload.last_restart(self.now))
                    && by_template == PodStanding::Old
                    && !workload.status.abort;
                current_if(!is_older_than(workload.restart_in_progress(self.now)) && !is_left_to_a_canary)
            }
            (Delivery::Template, PodStanding::Current | PodStanding::Old, Some(workload)) if workload.status.abort => {
                current_if(self.may_start_another_canary(workload))
            }
            _ => by_template,
        }
    }

    /// An aborted canary has no pods left to deliver its fix, so the stable ones do. They never bring back the config
    /// that failed, nor a canary that someone else began.
    fn may_start_another_canary(&self, workload: &Workload) -> bool {
        let template = workload.template();
        let has_the_same_images = template.spec.all_containers().all(|theirs| {
            self.pod.spec.all_containers().any(|ours| ours.name == theirs.name && ours.image == theirs.image)
        });
        let has_failed = template.metadata.annotations.get(CHECKSUM).is_some_and(|failed| failed == self.checksum);
        workload.change_after(&self.pod.metadata).is_some() && has_the_same_images && !has_failed
    }
}

/// A Job would count the eviction as a failure, and a static pod's owner is its node.
fn would_be_recreated(pod: &Pod) -> bool {
    let is_final = |api_version: &str, kind: &str| matches!((api_version, kind), ("batch/v1", "Job") | ("v1", "Node"));
    pod.metadata.controller().is_some_and(|owner| !is_final(&owner.api_version, &owner.kind))
}

/// Which containers the signal in `reroll/action` reaches, as the latest look at the pod's processes showed.
#[derive(Default)]
pub struct SeenReach {
    /// The process, and the containers in which it runs.
    found: Option<(String, Reach)>,
    /// The fingerprint of the change for which the sidecar last looked, and how many signals had failed by then.
    looked_for: Option<(Digest, u32)>,
    /// A signal was delivered, and its container could not be told.
    is_hidden: bool,
}

impl SeenReach {
    /// Each container's action. What was seen counts for more than what the pod spec suggests.
    pub fn actions<'a>(&'a self, policy: &'a Policy) -> Actions<'a> {
        match &self.found {
            Some((process, reach)) if Some(process.as_str()) == signalled_process(policy) => {
                Actions { reach, ..policy.actions() }
            }
            _ if self.is_hidden => Actions { unconfirmed: Some(&policy.in_doubt), ..policy.actions() },
            _ => policy.actions(),
        }
    }

    /// The process to look for before anything is done about this change.
    ///
    /// Each change gets one look. So does each `retry` of the signal that is due, since the process may be back by then.
    pub fn take_a_look(&mut self, policy: &Policy, pod: &Pod, change: Digest, retry: Option<u32>) -> Option<String> {
        let process = signalled_process(policy).filter(|_| pod.spec.long_running_containers().count() > 1)?;
        let has_looked = self.looked_for.is_some_and(|(last_change, last_retry)| {
            last_change == change && retry.is_none_or(|retry| retry <= last_retry)
        });
        if has_looked {
            return None;
        }
        self.looked_for = Some((change, retry.unwrap_or(0)));
        Some(process.to_owned())
    }

    pub fn note_look(&mut self, process: &str, reach: Reach) {
        // A process that is not running just now has not moved to another container.
        if reach != Reach::Unknown {
            self.found = Some((process.to_owned(), reach));
        }
    }

    pub fn note_signal(&mut self, process: &str, reach: Reach) {
        self.is_hidden = reach == Reach::Unknown;
        self.note_look(process, reach);
    }
}

fn signalled_process(policy: &Policy) -> Option<&str> {
    match policy.settings.action.reload()? {
        Reload::Signal { process, .. } => Some(process),
        Reload::Http(_) => None,
    }
}
