//! One workload whose config is pinned, under the real fleet and the webhook's real decisions.
//!
//! `world` is the cluster, `controller` is reroll's I/O in it, and `tests` has the histories and the verdict.

mod controller;
mod tests;
mod world;
