//! How and when to react to a change.

use std::{collections::BTreeMap, time::Duration};

use super::{
    action::{Action, HttpReload, Reload, parse_process},
    annotations::{self as names, Problem, Reader, boolean, not_one_of},
    containers,
    defaults::{Level, Suspension},
    duration,
    peers::Peers,
    pinning::PinSetting,
    turns::TurnSettings,
    window::Window,
};
use crate::{
    model::{clock::Time, pod::PodSpec},
    workload::WorkloadKind,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// For each container that has no action of its own.
    pub action: Action,
    /// The actions in `reroll/containers`, by container.
    pub containers: BTreeMap<String, Action>,
    pub debounce: Duration,
    pub min_interval: Duration,
    /// Edits are gathered for this long from the first, and then roll once. It is Reloader's `pause-period`.
    pub pause_period: Duration,
    pub window: Option<Window>,
    pub suspension: Option<Suspension>,
    pub fast_sync: bool,
    /// Whether to refresh the profile's dependents.
    pub refresh: bool,
    /// The longest time for which a rollout waits for the dependents' running syncs.
    pub sync_timeout: Duration,
    /// The longest time for which a change waits for the release whose hook made it.
    pub release_timeout: Duration,
    pub turns: TurnSettings,
    pub pin: PinSetting,
    /// Whether to take back a failed rollout of pinned config. `None` is the default, which does.
    pub rollback: Option<bool>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            action: Action::Rollout,
            containers: BTreeMap::new(),
            debounce: Duration::from_secs(5),
            min_interval: Duration::from_secs(30),
            pause_period: Duration::ZERO,
            window: None,
            suspension: None,
            fast_sync: false,
            refresh: true,
            sync_timeout: Duration::from_mins(2),
            // As long as Helm waits for a hook.
            release_timeout: Duration::from_mins(5),
            turns: TurnSettings::default(),
            pin: PinSetting::Unset,
            rollback: None,
        }
    }
}

impl Settings {
    /// What `peers` say applies where reroll's own annotations are silent.
    pub fn read(reader: &mut Reader, spec: &PodSpec, peers: &Peers) -> Self {
        let default = Self::default();
        let settings = Self {
            action: read_action(reader).or(peers.restarts.then_some(Action::Restart)).unwrap_or(default.action),
            containers: reader.get(names::CONTAINERS, |text| containers::parse(text, spec)).unwrap_or_default(),
            debounce: reader.get(names::DEBOUNCE, duration::parse).unwrap_or(default.debounce),
            min_interval: reader.get(names::MIN_INTERVAL, duration::parse).unwrap_or(default.min_interval),
            pause_period: peers.pause_period.unwrap_or(default.pause_period),
            window: reader.get(names::WINDOW, str::parse),
            suspension: read_suspension(reader),
            fast_sync: reader.get(names::FAST_SYNC, boolean).unwrap_or(default.fast_sync),
            refresh: reader.get(names::REFRESH, boolean).unwrap_or(default.refresh),
            sync_timeout: reader.get(names::SYNC_TIMEOUT, duration::parse).unwrap_or(default.sync_timeout),
            release_timeout: reader.get(names::RELEASE_TIMEOUT, duration::parse).unwrap_or(default.release_timeout),
            turns: TurnSettings::read(reader, spec),
            pin: reader.get(names::PIN, PinSetting::parse).unwrap_or_default(),
            rollback: reader.get(names::ROLLBACK, boolean),
        };
        settings.check_the_refresh(reader);
        settings
    }

    pub fn is_suspended(&self) -> bool {
        self.suspension.is_some()
    }

    /// Forgets a suspension whose time is over.
    pub fn note_the_time(&mut self, now: Time) {
        self.suspension.take_if(|suspension| suspension.is_over(now));
    }

    /// A CronJob has no pods to roll. Reloader's annotations ask it for a Job.
    pub fn adapt_to(&mut self, kind: WorkloadKind) {
        if kind == WorkloadKind::CronJob && matches!(self.action, Action::Rollout | Action::Evict) {
            self.action = Action::Run;
        }
    }

    /// Whether some container's action is a reload in place.
    pub fn reloads(&self) -> bool {
        std::iter::once(&self.action).chain(self.containers.values()).any(|action| action.reload().is_some())
    }

    /// What has no effect, or another one, under this kind of owner. `None` is a kind that reroll cannot roll.
    pub fn unfit_for(&self, kind: Option<WorkloadKind>) -> Option<Problem> {
        // Evictions are paced under any owner.
        let max_parallel = self.turns.max_parallel.filter(|_| self.action != Action::Evict);
        let turns = TurnSettings { max_parallel, ..self.turns.clone() }
            .need_a_workload()
            .filter(|_| kind.is_none_or(|kind| kind == WorkloadKind::CronJob));
        self.misplaced_action(kind).or(turns)
    }

    /// For an action that is meant for one kind only.
    pub fn misplaced_action(&self, kind: Option<WorkloadKind>) -> Option<Problem> {
        let (its_kind, title) = match self.action {
            Action::Restart => (WorkloadKind::Rollout, "an Argo Rollout"),
            Action::Run => (WorkloadKind::CronJob, "a CronJob"),
            _ => return None,
        };
        let cause = format!("{} is for {title}, and counts as rollout here", self.action);
        (kind != Some(its_kind)).then(|| Problem::new(names::ACTION, cause))
    }

    fn check_the_refresh(&self, reader: &mut Reader) {
        let is_the_action = self.action == Action::Refresh;
        if is_the_action && !self.refresh {
            let cause = format!("it turns off what {}: refresh asks for; remove one of the two", names::ACTION);
            reader.refuse(names::REFRESH, cause);
        }
        if reader.has(names::PROFILE) {
            return;
        }
        if is_the_action {
            reader.refuse(names::ACTION, format!("refresh needs {}, which says what to refresh", names::PROFILE));
        }
        for name in [names::REFRESH, names::SYNC_TIMEOUT] {
            if reader.has(name) {
                reader.refuse(name, format!("it has no effect without {}", names::PROFILE));
            }
        }
    }
}

fn read_suspension(reader: &mut Reader) -> Option<Suspension> {
    let is_on_and_until = |text: &str| match text.parse() {
        Ok(time) => Ok((true, Some(Time(time)))),
        Err(_) => boolean(text)
            .map(|is_on| (is_on, None))
            .map_err(|_| format!("{text:?} is not true, false or a time such as 2030-01-31T22:00:00Z")),
    };
    let reason = reader.get(names::SUSPEND_REASON, str::parse);
    let (is_on, until) = reader.get(names::SUSPEND, is_on_and_until)?;
    is_on.then_some(Suspension { level: Level::Workload, until, reason })
}

fn read_action(reader: &mut Reader) -> Option<Action> {
    const ACTIONS: [&str; 8] = ["rollout", "signal", "http", "refresh", "report", "restart", "evict", "run"];
    let signal = reader.get(names::SIGNAL, str::parse).unwrap_or_default();
    let process = reader.get(names::PROCESS, parse_process);
    let url = reader.get(names::URL, str::parse);
    if !reader.has(names::ACTION) {
        // Left alone, these would silently give a restart to someone who asked for a reload.
        for (name, action) in [(names::SIGNAL, "signal"), (names::PROCESS, "signal"), (names::URL, "http")] {
            if reader.has(name) {
                reader.refuse(name, format!("it has no effect without {}: {action}", names::ACTION));
            }
        }
    }
    let action = reader.get(names::ACTION, |text| {
        ACTIONS.into_iter().find(|action| action.eq_ignore_ascii_case(text)).ok_or_else(|| not_one_of(text, &ACTIONS))
    })?;
    let (reload, needed, what) = match action {
        "signal" => (
            process.map(|process| Reload::Signal { signal, process }),
            names::PROCESS,
            "the name of the process to signal",
        ),
        "http" => (url.map(HttpReload::post).map(Reload::Http), names::URL, "the URL to POST to"),
        "refresh" => return Some(Action::Refresh),
        "report" => return Some(Action::Report),
        "restart" => return Some(Action::Restart),
        "run" => return Some(Action::Run),
        "evict" => return Some(Action::Evict),
        _ => return Some(Action::Rollout),
    };
    if !reader.has(needed) {
        reader.refuse(names::ACTION, format!("{action} needs {needed}, {what}"));
    }
    reload.map(Action::Reload)
}
