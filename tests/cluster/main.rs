//! reroll in real pods, seen from outside. `scripts/test` starts the cluster and runs these.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

/// Makes a test of `fn $test(spec: Spec)` for each shape; `Spec::shaped` explains their names.
/// With none given, it takes three that between them have each kind, each way to consume and each form of sidecar.
/// `+` adds one to those three.
macro_rules! in_shapes {
    ($test:ident) => {
        in_shapes!($test: deployment_env, statefulset_volume, daemonset_env_plain);
    };
    ($test:ident + $shape:ident) => {
        in_shapes!($test: deployment_env, statefulset_volume, daemonset_env_plain, $shape);
    };
    ($test:ident: $($shape:ident),+ $(,)?) => {
        mod $test {
            $(
                #[test]
                #[ignore = "needs a cluster: run scripts/test"]
                fn $shape() {
                    super::$test(crate::harness::Spec::shaped(stringify!($shape)));
                }
            )+
        }
    };
}

/// Makes two tests of `fn $test()`: one with the sidecar, and one with the controller in its place.
macro_rules! in_both_forms {
    ($test:ident) => {
        mod $test {
            #[test]
            #[ignore = "needs a cluster: run scripts/test"]
            fn sidecar() {
                super::$test();
            }

            #[test]
            #[ignore = "needs a cluster: run scripts/test"]
            fn controller() {
                crate::harness::Controller::use_the_shared_one();
                super::$test();
            }
        }
    };
}

mod harness;

mod admission;
mod api_faults;
mod argo_rollouts;
mod argocd;
mod blocked_rollouts;
mod clock_skew;
mod connections;
mod container_paths;
mod container_starts;
mod containers;
mod controller;
mod failed_pods;
mod fit;
mod groups;
mod helm_releases;
mod history;
mod holds;
mod injected;
mod kinds;
mod memory;
mod migration;
mod missing_sources;
mod monitoring;
mod neighbours;
mod observability;
mod operations;
mod other_namespaces;
mod other_owners;
mod outages;
mod overrides;
mod owners;
mod path_limits;
mod paths;
mod pinning;
mod pod_lifecycle;
mod real_argocd;
mod reloads;
mod restart_loops;
mod reverts;
mod rights;
mod rollouts;
mod secrecy;
mod settings;
mod sidecar_faults;
mod slow_gate;
mod start_order;
mod status;
mod test_bed;
mod turns;
mod upgrade;
mod validate;
mod webhooks;
mod without_the_api_server;
