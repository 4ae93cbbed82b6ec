//! Fits the sidecar into one pod: its user, its tokens and its container, with advice on what may not work.

use serde_json::Value;

use super::{
    advice,
    choices::SidecarChoices,
    file_modes,
    messages::Warnings,
    pod,
    record::Record,
    target::Target,
    tokens, turns,
    user::{self, User},
};
use crate::manifest::Error;

/// Returns the user that the sidecar runs as.
pub fn add_sidecar(
    value: &mut Value,
    target: &Target<'_>,
    choices: &SidecarChoices,
    record: Record,
    warnings: &mut Warnings,
) -> Result<User, Error> {
    let tokens = tokens::find(target)?;
    let user = user::choose(target, &tokens, warnings)?;
    for token in &tokens {
        file_modes::check_token(target, token, user, warnings)?;
    }
    pod::add(value, target, choices, user, &tokens, record, warnings)?;
    advice::on_policy(target, warnings);
    turns::advise(target, warnings);
    Ok(user)
}
