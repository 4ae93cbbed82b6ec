//! Argo CD's components, as findings name them.

use crate::model::premise::{Affected, Premise};

// The values of the label `app.kubernetes.io/component`, as in profiles.yaml.
pub const CONTROLLER: &str = "application-controller";
pub const SERVER: &str = "server";
pub const REPO_SERVER: &str = "repo-server";
pub const APPLICATION_SETS: &str = "applicationset-controller";
pub const DEX: &str = "dex-server";

/// Each of the components, under the same premises.
pub fn affected(components: &[&str], premises: &[Premise]) -> Vec<Affected> {
    let one = |component: &&str| Affected { component: (*component).to_owned(), premises: premises.to_vec() };
    components.iter().map(one).collect()
}

/// The effect of an error that stops these components.
pub fn fail_at_start(affected: &[Affected]) -> String {
    let names: Vec<String> = affected.iter().map(|it| format!("argocd-{}", it.component)).collect();
    match &names[..] {
        [others @ .., last] if !others.is_empty() => format!("{} and {last} fail at start-up", others.join(", ")),
        _ => format!("{} fails at start-up", names.concat()),
    }
}
