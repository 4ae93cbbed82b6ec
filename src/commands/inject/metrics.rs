//! Finds a port for the sidecar's metrics that the application does not use.

use std::collections::BTreeSet;

use super::{
    Target, Warnings,
    edit::{self, items},
};
use crate::{manifest::Error, model::objects::pod::SIDECAR, sidecar::METRICS_PORT};

pub const PORT_NAME: &str = "reroll-metrics";
pub const VARIABLE: &str = "REROLL_METRICS_PORT";

/// Zero is off.
pub fn port(target: &Target<'_>, asked: Option<u16>, warnings: &mut Warnings) -> Result<u16, Error> {
    let spec = target.pod_spec();
    let containers = items(&spec["initContainers"]).iter().chain(items(&spec["containers"]));
    let declared = containers.filter(|container| container["name"] != SIDECAR).flat_map(|found| items(&found["ports"]));
    let taken: BTreeSet<u64> = declared.filter_map(|port| port["containerPort"].as_u64()).collect();
    let is_free = |port: &u16| *port == 0 || !taken.contains(&u64::from(*port));
    let chosen = match asked {
        Some(port) => Some(port),
        None => port_in_force(target)?,
    };
    match chosen {
        Some(port) if is_free(&port) => Ok(port),
        Some(port) => Err(target.about_object(format!(
            "the application declares port {port}, so the sidecar cannot have it; choose another with --metrics-port"
        ))),
        None if spec["hostNetwork"] == true => {
            let cause = "metrics are off, since the port would be the node's; choose a free one with --metrics-port";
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

fn port_in_force(target: &Target<'_>) -> Result<Option<u16>, Error> {
    let sidecar = edit::container(target.pod_spec(), SIDECAR);
    let Some(variable) = sidecar.and_then(|sidecar| edit::named(&sidecar["env"], VARIABLE)) else { return Ok(None) };
    variable["value"].as_str().and_then(|text| text.parse().ok()).map(Some).ok_or_else(|| {
        target.about_object(format!("the sidecar's {VARIABLE} is not a port in quotes; set one with --metrics-port"))
    })
}
