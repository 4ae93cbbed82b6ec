//! What the commands that read a live cluster share.

mod answer;
mod connect;
mod names;
mod requests;
mod terminal;

pub use self::{
    answer::Answer,
    connect::{ClusterChoice, Connection, connect},
    names::{Name, WorkloadArgument},
    requests::{collection, explain, get_workload, list},
    terminal::printable,
};
