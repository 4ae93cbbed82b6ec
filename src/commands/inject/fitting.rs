//! Fits the sidecar into one pod: its user, its mounts and its resources, with advice on what may not work.

use serde_json::Value;

use super::{
    advice,
    choices::SidecarChoices,
    file_modes,
    form::SidecarForm,
    mesh,
    messages::Warnings,
    metrics, paths, pod,
    record::InjectionRecord,
    resources,
    sidecar::SidecarContainer,
    target::InjectTarget,
    tokens, turns,
    user::{self, User},
    webhooks::Webhooks,
};
use crate::manifest::{Error, ManifestObject};

/// Returns the user that the sidecar runs as. `limit_ranges` are those of every namespace.
pub fn add_sidecar(
    value: &mut Value,
    target: &InjectTarget<'_>,
    limit_ranges: &[ManifestObject<'_>],
    choices: &SidecarChoices,
    mut record: InjectionRecord,
    warnings: &mut Warnings,
) -> Result<User, Error> {
    record.take_in(choices);
    let form = choices.form.unwrap_or(SidecarForm::current(target));
    let webhooks = Webhooks { target, form, mount_missing_paths: record.webhook_mounts };
    let tokens = tokens::find(target, webhooks)?;
    let user = user::choose(target, record.run_as, &tokens, warnings)?;
    for token in &tokens {
        file_modes::check_token(target, token, user, warnings)?;
    }
    pod::check_can_run_sidecar(target, form)?;
    let mut shared_mounts = paths::mounts(target, webhooks, warnings)?;
    tokens::add_mounts(target, &tokens, &mut shared_mounts)?;
    let metrics_port = metrics::port(target, choices.metrics_port, warnings)?;
    let resources = resources::fit(target, limit_ranges, form, &choices.resources, &mut record.resources, warnings)?;
    let sidecar = SidecarContainer { target, choices, form, user, record, metrics_port, resources, shared_mounts };
    advice::on_image(&sidecar, warnings);
    let sharing = pod::add(value, sidecar);
    advice::on_sharing(target, sharing, warnings);
    if form == SidecarForm::Mesh {
        mesh::advise(target, warnings);
    }
    advice::on_policy(target, warnings);
    turns::advise(target, warnings);
    Ok(user)
}
