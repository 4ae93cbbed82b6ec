//! Manifests in, manifests with the sidecar and its rights out. No I/O.

mod admission;
mod advice;
mod edit;
mod generated;
mod metrics;
mod output;
mod paths;
mod pod;
mod rbac;
mod record;
mod select;
mod sidecar;
mod user;

use std::collections::BTreeSet;

use serde_json::Value;

pub use self::user::sidecar_can_read;
use self::{generated::Generated, output::Edit, record::Record};
use crate::{
    argocd::profile::PROFILES,
    commands::workload::Workload,
    manifest::{self, Document, Error, Object},
    policy::{self, Policy, annotations},
};

pub const DEFAULT_IMAGE: &str = "reroll:dev";

/// Where an option is `None`, a sidecar that is already there keeps what it has.
#[derive(Debug, Default)]
pub struct Options {
    pub image: Option<String>,
    pub profile: Option<&'static str>,
    pub form: Option<Form>,
    pub admission_policy: Option<bool>,
    pub metrics_port: Option<u16>,
    pub log_format: Option<String>,
    pub log_level: Option<String>,
    pub remove: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Form {
    /// An init container that keeps running; needs Kubernetes 1.29
    Native,
    /// An ordinary container, for clusters without native sidecars
    Plain,
}

pub struct Outcome {
    pub text: String,
    pub warnings: Vec<String>,
}

/// One workload that gets the sidecar.
struct Target<'a> {
    workload: Workload<'a>,
    policy: Policy,
}

#[derive(Default)]
struct Warnings(Vec<String>);

/// On bad input it gives the errors of all objects, and no manifests.
pub fn inject(documents: &[Document], options: &Options) -> Result<Outcome, Vec<Error>> {
    let objects: Vec<Object<'_>> = manifest::objects(documents).collect();
    let chosen = select::for_profile(&objects, options.profile).map_err(|error| vec![error])?;
    let mut run = Run { options, chosen, generated: Generated::find(&objects), warnings: Warnings::default() };
    let mut edits: Vec<Edit> = objects.iter().map(|_| Edit::default()).collect();
    let mut errors = Vec::new();
    for (index, object) in objects.iter().enumerate() {
        match run.rewrite(index, object) {
            Ok(value) => edits[index].replacement = value,
            Err(more) => errors.extend(more),
        }
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    if objects.is_empty() {
        run.warnings.0.push("the input holds no manifests; if a command made it, see whether that failed".to_owned());
    }
    run.generated.place(&mut edits);
    Ok(Outcome { text: output::write(documents, edits), warnings: run.warnings.0 })
}

struct Run<'a> {
    options: &'a Options,
    /// The objects that `--profile` applies to.
    chosen: BTreeSet<usize>,
    generated: Generated<'a>,
    warnings: Warnings,
}

impl Run<'_> {
    /// The object's new value, or `None` if it is none of reroll's business.
    fn rewrite(&mut self, index: usize, object: &Object<'_>) -> Result<Option<Value>, Vec<Error>> {
        if object.is_made_by_a_controller() {
            return Ok(None);
        }
        if !self.options.remove {
            object.check_kind().map_err(|error| vec![error])?;
            advice::on_unread_settings(object, &mut self.warnings)?;
        }
        let profile = self.options.profile.filter(|_| self.chosen.contains(&index));
        if profile.is_none() && !select::has_sidecar(object) && (self.options.remove || !select::has_settings(object)) {
            return Ok(None);
        }
        let Some(mut workload) = Workload::read(object).map_err(|error| vec![error])? else { return Ok(None) };
        let mut record = Record::read(&workload);
        let mut value = object.value.clone();
        self.generated.forget(index);
        if self.options.remove {
            pod::remove(&mut value, &workload, record);
            return Ok(Some(value));
        }
        if let Some(profile) = profile {
            let is_new = select::add_profile(profile, &mut workload, &mut value);
            record.profile |= is_new;
            record.admission_policy |= is_new || workload.spec.sidecar().is_none();
        }
        record.admission_policy = self.options.admission_policy.unwrap_or(record.admission_policy);
        let target = self.read_policy(workload)?;
        if target.wants_sidecar(&mut self.warnings) {
            self.add(index, &target, record, &mut value).map_err(|error| vec![error])?;
        } else {
            pod::remove(&mut value, &target.workload, record);
        }
        Ok(Some(value))
    }

    fn read_policy<'w>(&mut self, workload: Workload<'w>) -> Result<Target<'w>, Vec<Error>> {
        let parsed = policy::read(&workload.subject(), &PROFILES);
        if !parsed.errors.is_empty() {
            return Err(parsed.errors.iter().map(|problem| workload.locate(problem)).collect());
        }
        self.warnings.0.extend(parsed.warnings.iter().map(|problem| workload.locate(problem).to_string()));
        Ok(Target { workload, policy: parsed.policy })
    }

    fn add(&mut self, index: usize, target: &Target<'_>, record: Record, value: &mut Value) -> Result<(), Error> {
        let user = user::choose(target, &mut self.warnings)?;
        let rolls = target.policy.may_roll() || user::cannot_read_volumes(target, user);
        let patches =
            rbac::Patches { workload: rolls && target.workload.kind.is_some(), limited: record.admission_policy };
        pod::add(value, target, self.options, user, record, &mut self.warnings)?;
        advice::on_policy(target, &mut self.warnings);
        if target.policy.needs_api() {
            let name = self.generated.role_name(&target.workload.object)?;
            if patches.limited && (patches.workload || target.policy.settings.fast_sync) {
                self.generated.add_admission_policy(index);
            }
            self.generated.add(index, rbac::role_and_binding(target, &name, patches));
        }
        Ok(())
    }
}

impl<'a> Target<'a> {
    fn pod_spec(&self) -> &'a Value {
        &self.workload.template()["spec"]
    }

    /// The text of a setting, as the sidecar will find it.
    fn setting(&self, name: &str) -> Option<&str> {
        let value = self.workload.annotations.get(name).or(self.workload.template_annotations.get(name));
        value.map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn wants_sidecar(&self, warnings: &mut Warnings) -> bool {
        let Self { workload, policy } = self;
        let mut names = workload.annotations.keys().chain(workload.template_annotations.keys());
        if names.any(|name| annotations::is_setting(name)) {
            return true;
        }
        if !policy.watches_nothing() && workload.kind.is_none() {
            warnings.add(self.about_object(advice::CANNOT_ROLL_FOR_PEERS));
        } else if policy.watches_nothing() && workload.spec.sidecar().is_some() {
            warnings.add(self.about_object("no annotation asks for the sidecar any more, so it is taken out"));
        }
        !policy.watches_nothing() && workload.kind.is_some()
    }

    fn about_object(&self, cause: impl std::fmt::Display) -> Error {
        about(&self.workload.object, &["metadata", "name"], cause)
    }

    fn about_setting(&self, name: &str, cause: impl std::fmt::Display) -> Error {
        self.workload.locate(&annotations::Problem::new(name, cause))
    }

    fn about_pod_spec(&self, field: &str, cause: impl std::fmt::Display) -> Error {
        about(&self.workload.object, &[self.workload.template_path, &["spec", field]].concat(), cause)
    }
}

/// A message with the file and line of what is at `path`.
fn about(object: &Object<'_>, path: &[&str], cause: impl std::fmt::Display) -> Error {
    object.error(path, format!("{}: {cause}", object.title()))
}

impl Warnings {
    #[expect(clippy::needless_pass_by_value, reason = "every caller makes the message on the spot")]
    fn add(&mut self, message: Error) {
        self.0.push(message.to_string());
    }
}
