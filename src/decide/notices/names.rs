//! How notices name the pod and its workload.

use crate::decide::surroundings::{Ownership, Surroundings};

/// For messages, and for commands that can be pasted.
pub struct Names {
    /// Such as `deployment/app`.
    pub workload: String,
    pub role: String,
    pub pod: String,
    /// `kubectl` with the namespace.
    pub kubectl: String,
}

impl Names {
    pub fn of(surroundings: &Surroundings) -> Self {
        let (workload, owner_name) = match surroundings.ownership() {
            Ownership::By(owner) => (format!("{}/{}", owner.kind.to_lowercase(), owner.name), owner.name.as_str()),
            Ownership::Bare | Ownership::Unknown => ("a pod with no owner".to_owned(), "NAME"),
        };
        let pod = surroundings.pod.as_ref().map(|pod| &pod.metadata);
        Self {
            workload,
            role: format!("{}-reroll", surroundings.followed().map_or(owner_name, |followed| &followed.name)),
            pod: pod.map(|pod| pod.name.clone()).unwrap_or_default(),
            kubectl: format!("kubectl -n {}", pod.and_then(|pod| pod.namespace.as_deref()).unwrap_or("default")),
        }
    }
}
