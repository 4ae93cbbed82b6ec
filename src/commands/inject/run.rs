//! One pass over the input, which rewrites each workload and collects the objects to add beside them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    advice, file_modes, fitting,
    generated::Generated,
    messages::Warnings,
    options::InjectOptions,
    output::{self, Edit},
    pod, rbac,
    record::Record,
    select,
    target::Target,
};
use crate::{
    commands::{references::references_in, workload::WorkloadManifest},
    manifest::{self, Document, Error, Object},
    policy::rights::{self, Verb},
};

pub struct Injected {
    /// The manifests to print.
    pub text: String,
    pub warnings: Vec<String>,
}

/// If any object is invalid, this returns the errors of all objects, and no manifests.
pub fn inject(documents: &[Document], options: &InjectOptions) -> Result<Injected, Vec<Error>> {
    let objects: Vec<Object<'_>> = manifest::objects(documents).collect();
    let profiled = select::for_profile(&objects, options.profile).map_err(|error| vec![error])?;
    let mut run = Run {
        options,
        objects: &objects,
        profiled,
        generated: Generated::find(&objects),
        warnings: Warnings::default(),
    };
    let mut edits = Vec::new();
    let mut errors = Vec::new();
    for (index, object) in objects.iter().enumerate() {
        match run.rewrite(index, object) {
            Ok(replacement) => edits.push(Edit { replacement, ..Edit::default() }),
            Err(more) => errors.extend(more),
        }
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    if objects.is_empty() {
        run.warnings.add("the input holds no manifests. If it was piped from a command, check whether that failed");
    }
    run.generated.place(&mut edits);
    Ok(Injected { text: output::write(documents, edits), warnings: run.warnings.into_messages() })
}

struct Run<'a> {
    options: &'a InjectOptions,
    objects: &'a [Object<'a>],
    /// The indexes of the objects that `--profile` applies to.
    profiled: BTreeSet<usize>,
    generated: Generated<'a>,
    warnings: Warnings,
}

impl Run<'_> {
    /// The object's new value, or `None` if reroll has nothing to do with it.
    fn rewrite(&mut self, index: usize, object: &Object<'_>) -> Result<Option<Value>, Vec<Error>> {
        if object.is_made_by_a_controller() {
            return Ok(None);
        }
        if !self.options.remove {
            object.check_kind().map_err(|error| vec![error])?;
            advice::on_misplaced_settings(object, &mut self.warnings)?;
        }
        let profile = self.options.profile.filter(|_| self.profiled.contains(&index));
        let may_get_sidecar = !self.options.remove && (profile.is_some() || select::has_settings(object));
        if !may_get_sidecar && !select::has_sidecar(object) {
            return Ok(None);
        }
        let Some(mut workload) = WorkloadManifest::read(object).map_err(|error| vec![error])? else { return Ok(None) };
        let mut record = Record::read(&workload);
        let mut value = object.value.clone();
        self.generated.mark_outdated(index);
        if self.options.remove {
            pod::remove(&mut value, &workload, record);
            return Ok(Some(value));
        }
        if let Some(profile) = profile {
            let was_added = select::add_profile(profile, &mut workload, &mut value);
            record.profile |= was_added;
            record.admission_policy |= was_added || workload.spec.sidecar().is_none();
        }
        record.admission_policy = self.options.admission_policy.unwrap_or(record.admission_policy);
        let mut target = Target::read(workload, &mut self.warnings)?;
        let references = references_in(self.objects, object.namespace(), &target.policy);
        if !target.policy.follow(&references) {
            self.warnings.add(target.about_object(
                "its settings refer to more keys or Secrets than the sidecar can watch; keep the values in fewer",
            ));
        }
        if target.wants_sidecar() {
            self.add_sidecar(index, &target, record, &mut value).map_err(|error| vec![error])?;
        } else {
            advice::on_getting_no_sidecar(&target, &mut self.warnings);
            pod::remove(&mut value, &target.workload, record);
        }
        Ok(Some(value))
    }

    fn add_sidecar(
        &mut self,
        index: usize,
        target: &Target<'_>,
        record: Record,
        value: &mut Value,
    ) -> Result<(), Error> {
        let user = fitting::add_sidecar(value, target, &self.options.sidecar, record, &mut self.warnings)?;
        let object = &target.workload.object;
        let can_read_volume = |volume: &str| file_modes::user_can_read(target.pod_spec(), volume, user);
        let mut rights = rights::needed(&target.policy, target.workload.kind.zip(object.name()), can_read_volume);
        rights.extend(rights::on_dependents(&target.policy));
        if rights.is_empty() {
            return Ok(());
        }
        advice::on_rights(target, &mut self.warnings);
        let name = self.generated.claim_role_name(object)?;
        if record.admission_policy && rights.iter().any(|right| right.allows(Verb::Patch)) {
            self.generated.add_admission_policy(index);
        }
        self.generated.add(index, rbac::role_and_binding(target, &name, &rights, record.admission_policy));
        Ok(())
    }
}
