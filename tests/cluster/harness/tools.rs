//! Helm and kustomize, set up to run the `reroll` under test. `scripts/test` installs them.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::programs::{self, REROLL};

/// A small chart with a Deployment, a ConfigMap and, with `migrate=true`, a hook.
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/chart");
const PLUGIN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/helm-plugin");

fn with_reroll_on_the_path(program: &str) -> Command {
    let mut command = Command::new(program);
    let folder = Path::new(REROLL).parent().unwrap();
    command.env("PATH", format!("{}:{}", folder.display(), env::var("PATH").unwrap()));
    command
}

/// Helm with a home of its own, in which reroll's plugin is installed.
pub struct Helm(TempDir);

impl Helm {
    pub fn new() -> Self {
        let helm = Self::without_the_plugin();
        programs::stdout(&mut helm.command(&["plugin", "install", PLUGIN]), "");
        helm
    }

    pub fn without_the_plugin() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = with_reroll_on_the_path("helm");
        for variable in ["HELM_DATA_HOME", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "KUBECACHEDIR"] {
            command.env(variable, self.0.path());
        }
        command.env_remove("HELM_PLUGINS").args(arguments);
        command
    }

    /// With the post-renderer, which gets `flags`.
    pub fn injecting(&self, arguments: &[&str], flags: &[&str]) -> Command {
        let mut command = self.command(arguments);
        command.args(["--post-renderer=reroll", &format!("--post-renderer-args=--image={}", programs::image())]);
        command.args(flags.iter().map(|flag| format!("--post-renderer-args={flag}")));
        command
    }
}

/// A folder with a kustomization.
pub struct Kustomization(TempDir);

impl Kustomization {
    /// Each file is a path and its content.
    pub fn of(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let file = folder.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, content).unwrap();
        }
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn build(&self) -> Command {
        let mut command = with_reroll_on_the_path("kustomize");
        command.args(["build", "--enable-alpha-plugins", "--enable-exec"]).arg(self.path());
        command
    }
}
