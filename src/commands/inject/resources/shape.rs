//! How the application asks for one resource, and what the sidecar should ask for beside it.

use serde_json::Value;

use super::{
    amounts::Amounts,
    bounds::{LimitRules, Ratio},
    quantity::{MEBIBYTE, ResourceName},
    settings::AmountChoice,
};
use crate::{
    commands::{inject::form::SidecarForm, json::items},
    model::objects::pod::SIDECAR,
};

/// What the sidecar takes of a resource where nothing constrains it.
pub struct Needs {
    pub request: u64,
    pub limit: u64,
    /// `inject` never chooses a limit below this.
    pub least_limit: u64,
    /// A request that is worked out from a ratio is rounded up to this unit.
    unit: u64,
}

impl Needs {
    /// The benchmarks are the source of these: the row `throttled`, and those on peak memory.
    pub const fn of(resource: ResourceName) -> Self {
        match resource {
            ResourceName::Cpu => Self { request: 1, limit: 250, least_limit: 20, unit: 1 },
            ResourceName::Memory => {
                let [request, limit, least_limit] = [8 * MEBIBYTE, 32 * MEBIBYTE, 16 * MEBIBYTE];
                Self { request, limit, least_limit, unit: MEBIBYTE }
            }
        }
    }
}

/// One resource in a pod without its sidecar, as the API server would admit it.
pub struct PodResources {
    pub resource: ResourceName,
    pub rules: LimitRules,
    /// Every container of the application, with the defaults that it gets.
    pub containers: Vec<Amounts>,
    /// The most that the containers ask for at any time when the sidecar runs too.
    pub total: Amounts,
    /// The pod's own `resources`. `None` if it sets none, for any resource.
    pub pod_level: Option<Amounts>,
    /// The pod has limits of its own, and neither it nor a container names a request for this resource. The API server
    /// would then make the sidecar's request the pod's, before a LimitRange gives the other containers theirs.
    pub would_take_the_sidecars_request: bool,
}

impl PodResources {
    pub fn read(spec: &Value, resource: ResourceName, rules: LimitRules, form: SidecarForm) -> Result<Self, String> {
        let (mut containers, mut running, mut init_peak) = (Vec::new(), Amounts::default(), Amounts::default());
        let mut any_names_it = false;
        for list in ["initContainers", "containers"] {
            for container in items(&spec[list]).iter().filter(|container| container["name"] != SIDECAR) {
                let name = container["name"].as_str().unwrap_or_default();
                let written = Amounts::read(&container["resources"], resource)
                    .map_err(|cause| format!("the container {name}: {cause}"))?;
                any_names_it |= written != Amounts::default();
                let amounts = written.after_defaults(rules.defaults);
                containers.push(amounts);
                if list == "containers" || container["restartPolicy"] == "Always" {
                    running = sum(running, amounts);
                } else {
                    init_peak = larger(init_peak, sum(running, amounts));
                }
            }
        }
        // An ordinary container starts only when the init containers are done.
        let total = if form.is_ordinary_container() { running } else { larger(running, init_peak) };
        let own = &spec["resources"];
        let has = |list: &str| own[list].as_object().is_some_and(|it| !it.is_empty());
        let amounts = Amounts::read(own, resource).map_err(|cause| format!("the pod's resources: {cause}"))?;
        let pod_level = (has("requests") || has("limits")).then_some(amounts);
        let would_take_the_sidecars_request = has("limits") && amounts.request.is_none() && !any_names_it;
        Ok(Self { resource, rules, containers, total, pod_level, would_take_the_sidecars_request })
    }

    /// The sidecar's amounts. `verify` tells whether the pod is admitted with them.
    pub fn choose(&self, [request, limit]: [AmountChoice; 2], is_guaranteed: bool) -> Amounts {
        let needs = Needs::of(self.resource);
        let is_wanted = match self.pod_level {
            // Inside a pod's own budget, any request of the sidecar could exceed it, or change the pod's class.
            Some(_) => self.rules.concern_every_container() && !self.would_take_the_sidecars_request,
            None => self.containers.iter().any(|container| !container.is_nothing()),
        };
        if !is_wanted && !matches!(limit, AmountChoice::Amount(_)) {
            let zeros = self.explicit_zeros();
            return Amounts { request: request.or_choose(zeros.request), limit: limit.or_choose(zeros.limit) };
        }

        let strict_ratio = if is_guaranteed { Some(Ratio::ONE) } else { self.strict_ratio() };
        let chosen_limit = self.wants_limit().then(|| self.limit(&needs, request.or_choose(None), strict_ratio));
        let limit = limit.or_choose(chosen_limit);
        Amounts { request: request.or_choose(Some(self.request(&needs, limit, strict_ratio))), limit }
    }

    /// How much more the containers may request before they exceed the pod's own `resources`.
    pub fn room_for_requests(&self) -> u64 {
        let budget = self.pod_level.and_then(|pod| pod.request.or(pod.limit));
        budget.map_or(u64::MAX, |budget| budget.saturating_sub(self.total.request.unwrap_or(0)))
    }

    /// What a LimitRange of type Pod sees, if the pod also has a container with `more`.
    pub fn pod_total(&self, more: Amounts) -> Amounts {
        let (own, total) = (self.pod_level.unwrap_or_default(), sum(self.total, more));
        Amounts { request: own.request.or(total.request), limit: own.limit.or(total.limit) }
    }

    /// A quota makes every container name the resource, and a pod that names it as zero is still BestEffort.
    fn explicit_zeros(&self) -> Amounts {
        if self.pod_level.is_some() { Amounts::default() } else { self.total }
    }

    /// A CPU limit slows the sidecar's start, so it gets one only where the application shows that one is expected.
    fn wants_limit(&self) -> bool {
        self.resource == ResourceName::Memory || self.containers.iter().any(|container| container.limit.is_some())
    }

    fn limit(&self, needs: &Needs, set_request: Option<u64>, strict_ratio: Option<Ratio>) -> u64 {
        let most_request = set_request.unwrap_or(self.room_for_requests());
        let mut most = self.rules.container.max();
        most = most.min(strict_ratio.map_or(u64::MAX, |ratio| ratio.most_limit(most_request)));
        let mut least = self.rules.container.min().max(set_request.unwrap_or(0));
        if let Some(pod_limit) = self.pod_level.and_then(|pod| pod.limit) {
            most = most.min(pod_limit);
        } else {
            let taken = self.total.limit.unwrap_or(0);
            most = most.min(self.rules.pod.max().saturating_sub(taken));
            least = least.max(self.rules.pod.min().saturating_sub(taken));
        }
        needs.limit.min(most).max(needs.least_limit).max(least)
    }

    fn request(&self, needs: &Needs, limit: Option<u64>, strict_ratio: Option<Ratio>) -> u64 {
        let wanted = needs.request.min(self.room_for_requests()).max(self.rules.container.min());
        let Some(limit) = limit else { return wanted };
        let ratio = strict_ratio.into_iter().chain(self.own_ratio()).min();
        let least = ratio.map_or(0, |ratio| ratio.least_request(limit));
        let rounded = least.checked_next_multiple_of(needs.unit).filter(|it| *it <= self.room_for_requests());
        wanted.max(rounded.unwrap_or(least)).min(limit)
    }

    /// If the sidecar is within the ratio for the whole pod, and the application is too, then so is their sum.
    fn strict_ratio(&self) -> Option<Ratio> {
        self.rules.container.ratio().into_iter().chain(self.rules.pod.ratio()).min()
    }

    /// The largest ratio among the application's containers. A LimitRange that is not in the input allows at
    /// least that, since the application runs.
    fn own_ratio(&self) -> Option<Ratio> {
        if self.pod_level.is_some() || self.strict_ratio().is_some() {
            return None;
        }
        self.containers.iter().filter_map(|container| Some(Ratio::of(container.request?, container.limit?))).max()
    }
}

fn sum(one: Amounts, other: Amounts) -> Amounts {
    let add = |one: Option<u64>, other: Option<u64>| one.into_iter().chain(other).reduce(u64::saturating_add);
    Amounts { request: add(one.request, other.request), limit: add(one.limit, other.limit) }
}

fn larger(one: Amounts, other: Amounts) -> Amounts {
    Amounts { request: one.request.max(other.request), limit: one.limit.max(other.limit) }
}

#[cfg(test)]
mod tests {
    use proptest::{option, prelude::*, test_runner::RngSeed};

    use super::{super::verify, *};

    fn valid_amounts() -> impl Strategy<Value = Amounts> {
        (option::of(1..4000_u64), option::of(0..4000_u64)).prop_map(|(request, more)| {
            Amounts { request, limit: more.map(|more| request.unwrap_or(1) + more) }.after_defaults(Amounts::default())
        })
    }

    fn cpu_shape(container: Amounts, pod_level: Option<Amounts>) -> PodResources {
        let (containers, total) = (vec![container], container);
        let (resource, rules) = (ResourceName::Cpu, LimitRules::default());
        PodResources { resource, rules, containers, total, pod_level, would_take_the_sidecars_request: false }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_sidecar_names_what_the_application_names_within_its_ratio(application in valid_amounts()) {
            let shape = cpu_shape(application, None);
            let sidecar = shape.choose([AmountChoice::Auto; 2], false);
            prop_assert_eq!(verify::refusal(&shape, sidecar), None);
            prop_assert_eq!(sidecar.request.is_some(), application.request.is_some());
            prop_assert_eq!(sidecar.limit.is_some(), application.limit.is_some());
            if let (Some(own), Some(theirs)) = (sidecar.request.zip(sidecar.limit), application.request.zip(application.limit)) {
                prop_assert!(own.1 * theirs.0 <= theirs.1 * own.0, "{sidecar:?}");
            }
        }

        #[test]
        fn the_sidecar_takes_nothing_from_a_pods_own_budget(application in valid_amounts(), own in valid_amounts()) {
            prop_assert_eq!(cpu_shape(application, Some(own)).choose([AmountChoice::Auto; 2], false), Amounts::default());
        }
    }
}
