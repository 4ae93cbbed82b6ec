//! The real Argo CD in pods, from the manifests in `ARGOCD_SOURCE` and the images of `scripts/argocd-images`.
//!
//! ```ignore
//! let argo_cd = Install::core().without_periodic_refresh().start();
//! let application = argo_cd.widget_application("one");
//! argo_cd.set(ARGOCD_CM, HEALTH, Some(&health_check("Degraded")));
//! application.expect_health("Degraded");
//! ```

mod application;
mod install;
mod manifests;
mod repository;
mod running;
mod services;
mod trials;

pub use application::{Application, HEALTH, health_check, widget};
pub use install::Install;
pub use manifests::{component, is_workload, source};
pub use repository::Repository;
pub use running::RealArgoCd;
pub use trials::{Edit, Start, Trials};

// The components, as the label `app.kubernetes.io/component` names them.
pub const CONTROLLER: &str = "application-controller";
pub const SERVER: &str = "server";
pub const REPO_SERVER: &str = "repo-server";
pub const REDIS: &str = "redis";
pub const APPLICATIONSET: &str = "applicationset-controller";
pub const NOTIFICATIONS: &str = "notifications-controller";
pub const DEX: &str = "dex-server";
pub const COMMIT_SERVER: &str = "commit-server";

// Where the settings are.
pub const ARGOCD_CM: &str = "configmap/argocd-cm";
pub const PARAMS_CM: &str = "configmap/argocd-cmd-params-cm";
pub const RBAC_CM: &str = "configmap/argocd-rbac-cm";
pub const ARGOCD_SECRET: &str = "secret/argocd-secret";
