//! Describes the Argo CD that a test installs.
//!
//! By default its settings are upstream's, and it has passed through `reroll inject --profile argocd`.

use serde_json::{Value, json};

use super::super::manifest::{merge, reference};
use super::super::{Namespace, programs, secret, text};
use super::manifests::{self, component, is_workload};
use super::services::Service;
use super::{ARGOCD_CM, COMMIT_SERVER, CONTROLLER, PARAMS_CM, REDIS, REPO_SERVER, RealArgoCd, Repository, SERVER};

type Change = Box<dyn FnOnce(&mut Vec<Value>)>;

#[must_use]
pub struct Install {
    file: &'static str,
    components: Vec<&'static str>,
    with_reroll: bool,
    other_namespace: Option<Namespace>,
    changes: Vec<Change>,
    late_changes: Vec<Change>,
}

impl Install {
    /// `core-install.yaml`: the controller, repo-server and Redis. Nothing writes `server.secretkey`.
    pub fn core() -> Self {
        Self::of("core-install.yaml")
    }

    /// `install.yaml`: the server too.
    pub fn full() -> Self {
        Self::of("install.yaml").with(SERVER)
    }

    /// `namespace-install.yaml`: as the full install, but with no cluster role to hide a permission that reroll lacks.
    /// Of the kinds that an Application may hold, it manages only Widgets and ConfigMaps.
    pub fn namespaced() -> Self {
        Self::of("namespace-install.yaml").with(SERVER).set(ARGOCD_CM, "resource.respectRBAC", "normal").change(
            |objects| {
                let namespace = text(&objects[0]["metadata"]["namespace"]).to_owned();
                objects.extend(own_namespace_as_a_cluster(&namespace));
            },
        )
    }

    fn of(file: &'static str) -> Self {
        let components = vec![CONTROLLER, REPO_SERVER, REDIS];
        Self { file, components, with_reroll: true, other_namespace: None, changes: vec![], late_changes: vec![] }
    }

    /// Also runs this component.
    pub fn with(mut self, component: &'static str) -> Self {
        self.components.push(component);
        self
    }

    pub fn without(mut self, component: &str) -> Self {
        self.components.retain(|it| *it != component);
        self
    }

    pub fn without_reroll(mut self) -> Self {
        self.with_reroll = false;
        self
    }

    /// Then an Application is only refreshed when something asks for it, or one of its resources changes.
    pub fn without_periodic_refresh(self) -> Self {
        self.set(ARGOCD_CM, "timeout.reconciliation", "24h")
    }

    /// Sets a key of `configmap/NAME` or `secret/NAME`.
    pub fn set(self, source: &str, key: &str, value: &str) -> Self {
        let field = if source.starts_with("secret/") { "stringData" } else { "data" };
        let (source, patch) = (source.to_owned(), json!({field: {key: value}}));
        self.change(move |objects| merge(objects.iter_mut().find(|it| reference(it) == source).unwrap(), patch))
    }

    pub fn annotate(self, component: &'static str, name: &str, value: &str) -> Self {
        self.patch(component, json!({"metadata": {"annotations": {name: value}}}))
    }

    /// Merges `patch` into a component's workload. Lists of named things merge by name.
    pub fn patch(self, wanted: &'static str, patch: Value) -> Self {
        self.change(move |objects| {
            merge(objects.iter_mut().find(|it| is_workload(it) && component(it) == wanted).unwrap(), patch);
        })
    }

    /// The cluster that Argo CD runs in stays with shard 0. `RealArgoCd::cluster_of_shard` gives another one work.
    pub fn shards(self, count: u32) -> Self {
        let replicas = json!({"name": "ARGOCD_CONTROLLER_REPLICAS", "value": count.to_string()});
        let container = json!({"name": "argocd-application-controller", "env": [replicas]});
        self.patch(CONTROLLER, json!({"spec": {"replicas": count, "template": {"spec": {"containers": [container]}}}}))
    }

    /// Allows Applications in a second namespace, `RealArgoCd::other_namespace`.
    pub fn with_other_namespace(mut self) -> Self {
        let name = self.other_namespace.insert(Namespace::new()).name.clone();
        self.set(PARAMS_CM, "application.namespaces", &name)
    }

    /// Changes the objects before `inject` gets them.
    pub fn change(mut self, change: impl FnOnce(&mut Vec<Value>) + 'static) -> Self {
        self.changes.push(Box::new(change));
        self
    }

    /// Changes what `inject` wrote.
    pub fn change_injected(mut self, change: impl FnOnce(&mut Vec<Value>) + 'static) -> Self {
        self.late_changes.push(Box::new(change));
        self
    }

    /// Installs it, and waits until it has settled.
    #[track_caller]
    pub fn start(self) -> RealArgoCd {
        let argo_cd = self.prepare();
        argo_cd.apply_all(&argo_cd.objects);
        argo_cd.settle();
        argo_cd
    }

    /// Leaves it to the test to apply `RealArgoCd::objects`.
    pub fn prepare(self) -> RealArgoCd {
        manifests::install_crds();
        let (namespace, repository) = (Namespace::new(), Repository::new());
        let mut objects = self.stock_objects();
        for object in &mut objects {
            manifests::move_to(&namespace.name, object);
        }

        let is_dialled = |it: &&Value| it["kind"] == "Service" && [REDIS, REPO_SERVER].contains(&component(it));
        let services: Vec<_> = objects.iter().filter(is_dialled).map(|it| Service::start(&namespace, it)).collect();
        let host_aliases = services.iter().map(Service::host_alias).collect();
        // The cluster has few addresses for Services, and enforces no NetworkPolicy.
        objects.retain(|object| object["kind"] != "Service" && object["kind"] != "NetworkPolicy");
        for workload in objects.iter_mut().filter(|object| is_workload(object)) {
            manifests::use_local_images_and_hosts(workload, &host_aliases);
            if component(workload) == REPO_SERVER {
                repository.mount_in(workload);
            }
        }

        for change in self.changes {
            change(&mut objects);
        }
        if self.with_reroll {
            objects = programs::inject(&objects, &programs::argocd_flags());
        }
        for change in self.late_changes {
            change(&mut objects);
        }
        objects.sort_by_key(is_workload);
        namespace.apply(&default_project());
        RealArgoCd { namespace, other_namespace: self.other_namespace, repository, objects, _services: services }
    }

    fn stock_objects(&self) -> Vec<Value> {
        let mut objects = manifests::read(self.file);
        if self.components.contains(&COMMIT_SERVER) {
            let with_hydrator = manifests::read("install-with-hydrator.yaml");
            objects.extend(with_hydrator.into_iter().filter(|object| component(object) == COMMIT_SERVER));
        }
        objects.retain(|object| !is_workload(object) || self.components.contains(&component(object)));
        objects
    }
}

/// The server would create it, but a core install has none.
fn default_project() -> Value {
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "AppProject",
        "metadata": {"name": "default"},
        "spec": {
            "sourceRepos": ["*"],
            "sourceNamespaces": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        },
    })
}

/// What the owner of a namespaced install adds, so that it can deploy to its own namespace.
fn own_namespace_as_a_cluster(namespace: &str) -> [Value; 3] {
    let (rbac, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "deployer", "namespace": namespace}));
    let rule = json!({"apiGroups": ["", "example.com"], "resources": ["configmaps", "widgets"], "verbs": ["*"]});
    let mut cluster = secret("in-cluster", &json!({"server": RealArgoCd::IN_CLUSTER, "namespaces": namespace}));
    cluster["metadata"]["namespace"] = namespace.into();
    cluster["metadata"]["labels"] = json!({"argocd.argoproj.io/secret-type": "cluster"});
    [
        cluster,
        json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": [rule]}),
        json!({
            "apiVersion": rbac,
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "deployer"},
            "subjects": [{"kind": "ServiceAccount", "name": "argocd-application-controller"}],
        }),
    ]
}
