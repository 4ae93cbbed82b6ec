//! Drives the real decision code through random histories of replicas and workloads that take turns.
//!
//! | File | Job |
//! |---|---|
//! | `history` | Good and bad edits, and random things that happen to pods and sidecars |
//! | `world` | The API server, the StatefulSet controller and the programs |
//! | `agent` | A sidecar's I/O, around the real reconciler |
//! | `referee` | Whether anyone went out of turn. It never looks at a Lease |
//! | `tests` | Nobody does, everyone gets the last edit, and each known fault is caught |
//!
//! `REROLL_SEED=N cargo test simulation::turns::tests::nobody -- --nocapture` replays one history and prints it.

mod agent;
mod history;
mod referee;
mod tests;
mod world;
