//! How notices name the pod and its workload.

use crate::{
    decide::surroundings::{OwnerChain, Ownership},
    policy::form::Form,
};

/// For messages, and for commands that can be pasted.
pub struct Names {
    /// Such as `deployment/app`.
    pub workload: String,
    /// The sidecar's Role. `None` for the controller.
    pub role: Option<String>,
    pub pod: String,
    /// `kubectl` with the namespace.
    pub kubectl: String,
}

impl Names {
    pub fn of(owner_chain: &OwnerChain) -> Self {
        let (workload, owner_name) = match owner_chain.ownership() {
            Ownership::By(owner) => (owner.title(), owner.name.as_str()),
            Ownership::Bare | Ownership::Unknown => ("a pod with no owner".to_owned(), "NAME"),
        };
        let named_after = owner_chain.wanted_workload().map_or(owner_name, |followed| &followed.name);
        let pod = owner_chain.pod.as_ref().map(|pod| &pod.metadata);
        Self {
            workload,
            role: (owner_chain.form == Form::Sidecar).then(|| format!("{named_after}-reroll")),
            pod: pod.map(|pod| pod.name.clone()).unwrap_or_default(),
            kubectl: format!("kubectl -n {}", pod.and_then(|pod| pod.namespace.as_deref()).unwrap_or("default")),
        }
    }
}
