//! Applications, and what Argo CD says of them.

use std::process::Command;
use std::time::{Duration, Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::super::manifest::merge;
use super::super::{api, config_map, ensure, items, programs, text, until_within};
use super::running::DEADLINE;
use super::{REDIS, RealArgoCd, Repository};

/// The key of argocd-cm that holds the health check of Widgets.
pub const HEALTH: &str = "resource.customizations.health.example.com_Widget";

/// A health check that always gives `status`, such as `Degraded`.
pub fn health_check(status: &str) -> String {
    format!("return {{status = \"{status}\"}}\n")
}

pub fn widget(name: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": {"size": 1}})
}

pub struct Application<'a> {
    argo_cd: &'a RealArgoCd,
    pub namespace: String,
    /// Has a suffix, since an install would claim the resources of another's Application of the same name.
    pub name: String,
}

impl RealArgoCd {
    /// Creates an Application that syncs `folder` of the repository to Argo CD's namespace automatically. `patch` is
    /// merged into it. Does not wait.
    #[track_caller]
    pub fn application(&self, folder: &str, patch: Value) -> Application<'_> {
        let name = format!("{folder}-{:08x}", fastrand::u32(..));
        let mut object = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            // Without the refresh, repo-server may answer from a revision that it has cached, which lacks the folder.
            "metadata": {"name": name, "namespace": self.name, "annotations": {"argocd.argoproj.io/refresh": "normal"}},
            "spec": {
                "project": "default",
                "source": {"repoURL": Repository::URL, "path": folder, "targetRevision": "main"},
                "destination": {"server": Self::IN_CLUSTER, "namespace": self.name},
                "syncPolicy": {"automated": {}},
            },
        });
        merge(&mut object, patch);
        let namespace = text(&object["metadata"]["namespace"]).to_owned();
        api::post(&api::path(&namespace, "application"), &object);
        Application { argo_cd: self, namespace, name }
    }

    /// An Application of the one Widget `name`, once it is synced.
    #[track_caller]
    pub fn widget_application(&self, name: &str) -> Application<'_> {
        self.widget_application_with(name, json!({}))
    }

    #[track_caller]
    pub fn widget_application_with(&self, name: &str, patch: Value) -> Application<'_> {
        self.repository.commit_objects(name, &[widget(name)]);
        let application = self.application(name, patch);
        application.expect_synced();
        application
    }

    /// An Application whose sync waits for the Widget `name` to be healthy, before a second wave.
    /// The health check of Widgets must give `Progressing`.
    #[track_caller]
    pub fn waiting_application(&self, name: &str) -> Application<'_> {
        let mut second_wave = config_map(name, &json!({}));
        second_wave["metadata"]["annotations"] = json!({"argocd.argoproj.io/sync-wave": "1"});
        self.repository.commit_objects(name, &[widget(name), second_wave]);
        let application = self.application(name, json!({}));
        application.expect("its sync waits for the Widget", |live| {
            text(&live["status"]["operationState"]["message"]).starts_with("waiting for healthy state")
        });
        application.expect_health("Progressing");
        application
    }

    /// The output of one command, sent with the password that is in argocd-redis now.
    pub fn redis(&self, command: &[&str]) -> Result<Vec<u8>, String> {
        let password = BASE64_STANDARD.decode(text(&self.get("secret/argocd-redis")["data"]["auth"])).unwrap();
        let host = self.pod(REDIS).address(6379)?.ip().to_string();
        let mut client = Command::new("redis-cli");
        client.env("REDISCLI_AUTH", String::from_utf8(password).unwrap()).args(["-e", "--raw", "-h", &host]);
        let mut output = programs::run(client.args(command), "");
        ensure(output.status.success(), String::from_utf8_lossy(&output.stderr))?;
        output.stdout.pop(); // the newline that the client adds
        Ok(output.stdout)
    }
}

impl Application<'_> {
    pub fn path(&self) -> String {
        api::path(&self.namespace, &format!("application/{}", self.name))
    }

    #[track_caller]
    pub fn live(&self) -> Value {
        api::get(&self.path())
    }

    pub fn health(&self) -> String {
        text(&self.live()["status"]["health"]["status"]).to_owned()
    }

    /// The phase of the last operation, such as `Running` or `Succeeded`.
    pub fn operation(&self) -> String {
        text(&self.live()["status"]["operationState"]["phase"]).to_owned()
    }

    /// What `argocd app get --refresh` does. Does not wait.
    pub fn refresh(&self) {
        let request = json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
        api::try_patch(&self.path(), &request).unwrap();
    }

    /// Waits until the Application passes `test`, and gives it.
    #[track_caller]
    pub fn expect(&self, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        until_within(DEADLINE, &format!("{}: {what}", self.name), || {
            let live = api::try_get(&self.path())?;
            ensure(test(&live), "not yet").map(|()| live)
        })
    }

    #[track_caller]
    pub fn expect_health(&self, health: &str) {
        self.expect(&format!("it is {health}"), |live| live["status"]["health"]["status"] == health);
    }

    /// Waits until it is `Synced`, its last operation has succeeded, and no refresh is pending.
    #[track_caller]
    pub fn expect_synced(&self) -> Value {
        self.expect("it is synced", |live| {
            live["status"]["sync"]["status"] == "Synced"
                && live["status"]["operationState"]["phase"] == "Succeeded"
                && live["operation"].is_null()
                && live["metadata"]["annotations"]["argocd.argoproj.io/refresh"].is_null()
        })
    }

    /// Waits until nothing has written the Application for a while. A refresh that its last sync set off could
    /// otherwise carry the next edit into effect.
    #[track_caller]
    pub fn wait_until_left_alone(&self) {
        let mut last = (Value::Null, Instant::now());
        until_within(DEADLINE, &format!("{} is left alone", self.name), || {
            let version = self.live()["metadata"]["resourceVersion"].take();
            if version != last.0 {
                last = (version, Instant::now());
            }
            ensure(last.1.elapsed() >= Duration::from_secs(3), "it was just written")
        });
    }

    /// Waits until the resource tree, which the UI shows, gives its Widget this health.
    #[track_caller]
    pub fn expect_health_in_tree(&self, health: &str) {
        until_within(DEADLINE, &format!("the tree of {} shows {health}", self.name), || {
            let shown = self.health_in_tree()?;
            ensure(shown == health, format!("it shows {shown:?}"))
        });
    }

    /// Empty for a Widget with no health check.
    pub fn health_in_tree(&self) -> Result<String, String> {
        let tree = self.resource_tree()?;
        let widget = items(&tree["nodes"]).iter().find(|node| node["kind"] == "Widget").ok_or("it has no Widget")?;
        Ok(text(&widget["health"]["status"]).to_owned())
    }

    /// The controller keeps it in Redis, as gzipped JSON.
    pub fn resource_tree(&self) -> Result<Value, String> {
        let prefix = if self.namespace == self.argo_cd.name { String::new() } else { format!("{}_", self.namespace) };
        let key = self.argo_cd.redis(&["KEYS", &format!("app|resources-tree|{prefix}{}|*", self.name)])?;
        ensure(!key.is_empty(), "Redis has no tree")?;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, self.argo_cd.redis(&["GET", &String::from_utf8_lossy(&key)])?).unwrap();
        let json = programs::run(Command::new("gzip").arg("-dc").arg(file.path()), "").stdout;
        serde_json::from_slice(&json).map_err(|error| error.to_string())
    }
}
