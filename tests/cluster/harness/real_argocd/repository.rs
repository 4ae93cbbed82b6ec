//! A Git repository that a test commits to, and repo-server reads.

use std::process::Command;

use serde_json::{Value, json};

use super::super::manifest::merge;
use super::super::{Folder, programs};

pub struct Repository(Folder);

impl Repository {
    pub const URL: &str = "file:///repository";

    pub fn new() -> Self {
        let repository = Self(Folder::new());
        repository.git(&["init", "--initial-branch=main"]);
        repository.commit(&[]);
        repository
    }

    /// Writes each `(path, content)`, and gives the commit's hash. Argo CD learns of it at its next refresh.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            self.0.write(path, content);
        }
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message=Change"]);
        self.git(&["rev-parse", "HEAD"]).trim().to_owned()
    }

    /// Makes these objects the content of `folder`.
    pub fn commit_objects(&self, folder: &str, objects: &[Value]) -> String {
        self.commit(&[(&format!("{folder}/objects.yaml"), &programs::to_yaml(objects))])
    }

    pub(super) fn mount_in(&self, repo_server: &mut Value) {
        let mount = json!({"name": "repository", "mountPath": "/repository", "readOnly": true});
        let container = json!({"name": "argocd-repo-server", "volumeMounts": [mount]});
        let pod = json!({"containers": [container], "volumes": [self.0.volume("repository")]});
        merge(&mut repo_server["spec"]["template"]["spec"], pod);
    }

    fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.current_dir(self.0.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        programs::stdout(git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(arguments), "")
    }
}
