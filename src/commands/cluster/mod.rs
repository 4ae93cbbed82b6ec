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
    requests::{borrow_template, collection, explain, get_lender, get_workload, list, workloads},
    terminal::printable,
};
