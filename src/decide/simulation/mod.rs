//! Drives the real decision code through random histories of a simulated cluster.
//!
//! | Part | Files | Job |
//! |---|---|---|
//! | What is tried | `scenario`, `history` | A random workload, and random things that happen to it |
//! | Kubernetes | `server`, `controller`, `pod`, `kubelet`, `network`, `time` | What really happens |
//! | The sidecar | `sidecar`, `observers`, `watch`, `objects`, `effects` | The real one's I/O, around the real reconciler |
//! | The controller | `leader`, `leader_oracle` | The same around the real fleet, with its own verdict |
//! | The verdict | `oracle`, `told`, `certainty`, `blind_spots` | Whether reroll kept its promise |
//! | The whole | `cluster`, `replica` | Moves all of the above on, one tick at a time |
//! | The proof | `tests`, `faults` | The promise holds, and each known fault breaks it |
//!
//! Those histories have one workload, whose config is always good. `turns` has several, and bad config. `pins` has
//! bad config too, with drains, undos, and a webhook that comes and goes.
//!
//! The verdict uses nothing that the reconciler has worked out. It knows what each container really read, and what the
//! sidecar was told.
//!
//! `REROLL_SEED=N cargo test simulation::tests::reroll_as_a_sidecar -- --nocapture` replays one history and prints it.
//! `REROLL_HISTORIES=N` sets how many are tried, for a longer search.

mod blind_spots;
mod certainty;
mod cluster;
mod controller;
mod effects;
mod faults;
mod history;
mod kubelet;
mod leader;
mod leader_oracle;
mod network;
mod objects;
mod observers;
mod oracle;
mod pins;
mod pod;
mod replica;
mod scenario;
mod server;
mod sidecar;
mod tests;
mod time;
mod told;
mod turns;
mod watch;
