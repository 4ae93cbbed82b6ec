//! Drives real pods on the cluster that `scripts/test` starts. Every call blocks, and panics if it cannot do its job.
//!
//! ```ignore
//! let app = Spec::new().replicas(3).deploy();
//! app.set("a", "2");
//! app.expect_rollouts(1);
//! ```
//!
//! It refers to nothing outside this folder, so another target can take it in with `#[path]`.
#![allow(dead_code, unused_imports, reason = "each target that includes the harness uses a part of it")]

pub mod admission;
pub mod api;
mod app;
mod applications;
mod argo_rollouts;
pub mod controller;
mod folder;
pub mod http;
mod manifest;
mod namespace;
mod nginx;
mod pod;
pub mod programs;
mod proxy;
pub mod real_argocd;
mod relay;
mod skew;
mod spec;
pub mod tools;
mod wait;
mod webhook;

pub use app::App;
pub use applications::Applications;
pub use argo_rollouts::ArgoRollouts;
pub use controller::Controller;
pub use folder::Folder;
pub use manifest::{budget, config_map, is_observed, items, merge, secret, text};
pub use namespace::Namespace;
pub use nginx::{nginx, nginx_conf};
pub use pod::{Metrics, Pod, judged_in};
pub use proxy::{Fault, Proxy, Seen};
pub use relay::Relay;
pub use serde_json::{Value, json};
pub use spec::{APPLICATION, Spec};
pub use wait::{ensure, next_second, until, until_within};
pub use webhook::Webhook;
