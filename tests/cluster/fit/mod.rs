//! A pod that worked before `inject` works after it, whatever else the cluster asks of it or adds to it.

mod mesh;
mod resources;
mod webhook_mounts;
