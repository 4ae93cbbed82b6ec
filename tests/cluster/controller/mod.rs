//! What only the controller does. `in_both_forms!` runs the other tests against it.

mod audit;
mod capacity;
mod cron_jobs;
mod defaults;
mod downtime;
mod dry_run;
mod evictions;
mod install;
mod many_workloads;
mod on_call;
mod records;
mod scope;
mod secret_stores;
mod status;
mod tenants;
mod webhook;

use std::ops::Deref;

use crate::harness::{App, Controller, Namespace, Pod, Spec, Value, ensure, json, merge, until};

/// A controller that one test has to itself.
pub struct Own {
    controller: Controller,
    pub home: Namespace,
}

impl Deref for Own {
    type Target = Controller;

    fn deref(&self) -> &Controller {
        &self.controller
    }
}

impl Own {
    /// Installs nothing yet.
    fn new() -> Self {
        let home = Namespace::new();
        Self { controller: Controller::at(&home.name), home }
    }

    /// The shared controller runs under the admission policy. One more for each test would slow every request.
    #[track_caller]
    pub fn install(&self, values: Value) {
        let mut all = json!({"admissionPolicy": false, "flowSchema": false});
        merge(&mut all, values);
        self.controller.install(all);
    }

    #[track_caller]
    pub fn installed(values: Value) -> Self {
        let own = Self::new();
        own.install(values);
        own
    }

    /// Runs a command that asks this controller. Other tests' controllers come and go.
    pub fn reroll(&self, arguments: &[&str]) -> (i32, String) {
        crate::status::reroll(&[arguments, &["--controller-namespace", &self.home.name]].concat())
    }

    pub fn spec(&self) -> Spec {
        Spec::new().served_by(self)
    }
}

#[track_caller]
fn deploy_together(apps: &[&App]) {
    for app in apps {
        app.install();
    }
    for app in apps {
        app.settle();
    }
}

pub fn uids(app: &App) -> Vec<String> {
    app.pods().iter().map(|pod| pod.uid().to_owned()).collect()
}

/// Installs an application that the controller is not expected to serve.
fn start(spec: Spec) -> App {
    let app = spec.without_sidecar().prepare();
    app.install();
    app.ready();
    app
}

/// Waits until the controller says that it does not serve the pod.
#[track_caller]
fn expect_unserved(controller: &Controller, app: &App, pod: &Pod) {
    until("the pod is not served", || match controller.page(&format!("/pods/{}/{}", app.name, pod.name())) {
        Ok(_) => Err("it is".into()),
        Err(error) => ensure(error.contains("does not serve"), error),
    });
}
