//! A random history, which its seed alone decides.

use std::time::Duration;

use fastrand::Rng;

/// More edits or kills would meet reroll's or the kubelet's backoff, which outlasts the wait for quiet.
const MAX_EDITS: usize = 6;
const MAX_KILLS: usize = 2;

/// Named as in a Deployment.
#[derive(Clone, Copy, Debug)]
pub enum Strategy {
    RollingUpdate,
    Recreate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Edit,
    /// Back to the value before.
    Revert,
    EditAnotherKey,
    /// These three take a number that picks the pod.
    KillSidecar(u8),
    CrashApplication(u8),
    DeletePod(u8),
    Scale(u32),
    ChangeTemplate,
}

/// Each step, and the pause after it.
pub type Steps = Vec<(Step, Duration)>;

#[derive(Clone, Debug)]
pub struct History {
    pub strategy: Strategy,
    pub shape: &'static str,
    pub replicas: u32,
    pub storm: Steps,
    /// No relevant edit happens here, so any rollout is needless.
    pub calm: Steps,
    /// A storm's own new pods can hide a missed edit. Here nothing but reroll replaces a pod.
    pub finale: Steps,
}

impl Step {
    pub fn is_relevant(self) -> bool {
        matches!(self, Self::Edit | Self::Revert)
    }

    fn kills(self) -> bool {
        matches!(self, Self::KillSidecar(_) | Self::CrashApplication(_))
    }
}

impl History {
    pub fn random(seed: u32, strategy: Strategy) -> Self {
        let mut rng = Rng::with_seed(u64::from(seed) << 1 | strategy as u64);
        Self {
            strategy,
            shape: if rng.bool() { "deployment_env" } else { "deployment_volume" },
            replicas: rng.u32(1..=3),
            storm: steps(&mut rng, 14, MAX_EDITS, MAX_KILLS),
            calm: steps(&mut rng, 6, 0, 1),
            finale: finale(&mut rng),
        }
    }
}

fn steps(rng: &mut Rng, length: usize, most_edits: usize, most_kills: usize) -> Steps {
    let mut steps = Steps::new();
    while steps.len() < length {
        let step = match rng.u8(..12) {
            0..=2 => Step::Edit,
            3 | 4 => Step::Revert,
            5 => Step::EditAnotherKey,
            6 => Step::KillSidecar(rng.u8(..)),
            7 => Step::CrashApplication(rng.u8(..)),
            8 => Step::DeletePod(rng.u8(..)),
            9 | 10 => Step::Scale(rng.u32(0..=3)),
            _ => Step::ChangeTemplate,
        };
        let is_over = |test: fn(Step) -> bool, most| test(step) && steps.iter().filter(|it| test(it.0)).count() >= most;
        if !is_over(Step::is_relevant, most_edits) && !is_over(Step::kills, most_kills) {
            // Half fall inside the debounce, and half inside the rollout that follows it.
            let longest = if rng.bool() { 500 } else { 5000 };
            steps.push((step, Duration::from_millis(rng.u64(..longest))));
        }
    }
    steps
}

fn finale(rng: &mut Rng) -> Steps {
    let mut steps = vec![Step::Edit, Step::KillSidecar(rng.u8(..)), Step::EditAnotherKey];
    rng.shuffle(&mut steps);
    steps.into_iter().map(|step| (step, Duration::from_millis(rng.u64(..1500)))).collect()
}
