//! Finds a port for the sidecar's metrics that the application does not use.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{messages::Warnings, target::InjectTarget};
use crate::{
    commands::json::{self, items},
    manifest::Error,
    model::objects::pod::SIDECAR,
    sidecar::METRICS_PORT,
};

pub const PORT_NAME: &str = "reroll-metrics";
pub const VARIABLE: &str = "REROLL_METRICS_PORT";

/// `asked` is the value of `--metrics-port`. Port 0 turns the metrics off.
pub fn port(target: &InjectTarget<'_>, asked: Option<u16>, warnings: &mut Warnings) -> Result<u16, Error> {
    let spec = target.pod_spec();
    let taken = application_ports(spec);
    let is_free = |port: &u16| *port == 0 || !taken.contains(&u64::from(*port));
    let chosen = match asked {
        Some(port) => Some(port),
        None => port_of_existing_sidecar(target)?,
    };
    match chosen {
        Some(port) if is_free(&port) => Ok(port),
        Some(port) => Err(target.about_object(format!(
            "the application declares port {port}, so the sidecar cannot use it; choose another with --metrics-port"
        ))),
        None if spec["hostNetwork"] == true => {
            let cause = "metrics are off, because their port would be opened on the node; \
                to turn them on, choose a free port with --metrics-port";
            warnings.add(target.about_pod_spec("hostNetwork", cause));
            Ok(0)
        }
        None => {
            let port = (METRICS_PORT..=u16::MAX).find(is_free).unwrap_or(0);
            if port != METRICS_PORT {
                let cause =
                    format!("the application declares port {METRICS_PORT}, so the sidecar's metrics use {port}");
                warnings.add(target.about_object(cause));
            }
            Ok(port)
        }
    }
}

fn application_ports(spec: &Value) -> BTreeSet<u64> {
    let containers = json::all_containers(spec).filter(|container| container["name"] != SIDECAR);
    let ports = containers.flat_map(|container| items(&container["ports"]));
    ports.filter_map(|port| port["containerPort"].as_u64()).collect()
}

fn port_of_existing_sidecar(target: &InjectTarget<'_>) -> Result<Option<u16>, Error> {
    let sidecar = json::container(target.pod_spec(), SIDECAR);
    let Some(variable) = sidecar.and_then(|sidecar| json::named(&sidecar["env"], VARIABLE)) else { return Ok(None) };
    match variable["value"].as_str().map(str::parse) {
        Some(Ok(port)) => Ok(Some(port)),
        _ => Err(target.about_object(format!(
            "the sidecar's {VARIABLE} is not a port number in quotes; set one with --metrics-port"
        ))),
    }
}
