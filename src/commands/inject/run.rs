//! One pass over the input, which rewrites each workload and collects the objects to add beside them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    account::{self, Accounts},
    additions, advice, annotate, file_modes, fitting,
    function::ResourceList,
    generated::Generated,
    messages::Warnings,
    options::{AdmissionPolicy, InjectFormat, InjectOptions},
    output::{self, ObjectEdit},
    pod,
    rbac::Grantee,
    record::InjectionRecord,
    renames::Renames,
    select,
    target::InjectTarget,
    user::User,
};
use crate::{
    commands::{
        sources::references_in,
        workload::{WorkloadManifest, takes_template_from, workload_ref},
    },
    manifest::{self, Document, Error, ManifestObject},
    policy::rights::{self, Right},
};

pub struct Injected {
    /// The manifests to print.
    pub text: String,
    pub warnings: Vec<String>,
}

/// If any object is invalid, this returns the errors of all objects, and no manifests.
pub fn inject(documents: &[Document], options: &InjectOptions) -> Result<Injected, Vec<Error>> {
    let objects: Vec<ManifestObject<'_>> = manifest::objects(documents).collect();
    if let Some(list) = ResourceList::find(documents) {
        list.check_items().map_err(|error| vec![error])?;
        let (edits, warnings) = find_edits(documents, &objects, options)?;
        let (_, edited) = output::apply(list.document(), edits.into_iter());
        return Ok(Injected { text: list.answer(edited.unwrap_or_default(), &warnings), warnings });
    }
    let is_additions_only = options.format.is_some_and(InjectFormat::is_additions_only);
    if is_additions_only {
        additions::check_input(&objects).map_err(|error| vec![error])?;
    }
    let (edits, mut warnings) = find_edits(documents, &objects, options)?;
    if is_additions_only {
        warnings.extend(additions::warnings(&objects, &edits));
    }
    let text = match options.format {
        Some(InjectFormat::Patches) => additions::patches(&objects, &edits),
        Some(InjectFormat::Component) => additions::component(&objects, &edits),
        Some(InjectFormat::Resources) => Ok(additions::resources(&edits)),
        Some(InjectFormat::Yaml | InjectFormat::Json) | None => Ok(output::write(documents, edits, options.format)),
    };
    Ok(Injected { text: text.map_err(|error| vec![error])?, warnings })
}

/// One edit for each of the documents' `objects`, and the warnings.
fn find_edits(
    documents: &[Document],
    objects: &[ManifestObject<'_>],
    options: &InjectOptions,
) -> Result<(Vec<ObjectEdit>, Vec<String>), Vec<Error>> {
    let profiled = select::for_profile(objects, options.profile).map_err(|error| vec![error])?;
    let selected = options.selection.find(objects)?;
    if selected.is_empty() || options.remove {
        return Injection::new(options, objects, profiled, selected).rewrite_all();
    }
    // From here on, a selected workload is like one that came with these annotations.
    let annotated = annotate::add(documents, &selected, &options.annotations, &profiled)?;
    let objects: Vec<ManifestObject<'_>> = manifest::objects(&annotated).collect();
    Injection::new(options, &objects, profiled, selected).rewrite_all()
}

struct Injection<'a> {
    options: &'a InjectOptions,
    objects: &'a [ManifestObject<'a>],
    /// The indexes of the objects that `--profile` applies to.
    profiled: BTreeSet<usize>,
    /// The indexes of the objects that `--workload` and `--selector` choose.
    selected: BTreeSet<usize>,
    generated: Generated<'a>,
    accounts: Accounts<'a>,
    renames: Renames<'a>,
    limit_ranges: Vec<ManifestObject<'a>>,
    /// The Argo Rollouts that take their templates from Deployments.
    rollouts: Vec<&'a ManifestObject<'a>>,
    warnings: Warnings,
}

impl<'a> Injection<'a> {
    fn new(
        options: &'a InjectOptions,
        objects: &'a [ManifestObject<'a>],
        profiled: BTreeSet<usize>,
        selected: BTreeSet<usize>,
    ) -> Self {
        let (generated, renames) = (Generated::find(objects, options.namespace.as_deref()), Renames::find(objects));
        let known = objects.iter().cloned().chain(manifest::objects(&options.cluster_limits));
        let limit_ranges = known.filter(|object| object.kind == "LimitRange").collect();
        let rollouts = objects.iter().filter(|object| workload_ref(object).is_some()).collect();
        Self {
            options,
            objects,
            profiled,
            selected,
            generated,
            accounts: Accounts::find(objects),
            renames,
            limit_ranges,
            rollouts,
            warnings: Warnings::default(),
        }
    }

    fn rewrite_all(mut self) -> Result<(Vec<ObjectEdit>, Vec<String>), Vec<Error>> {
        let (mut edits, mut errors) = (Vec::new(), Vec::new());
        for (index, object) in self.objects.iter().enumerate() {
            match self.rewrite(index, object) {
                Ok(replacement) => edits.push(ObjectEdit { replacement, ..ObjectEdit::default() }),
                Err(more) => errors.extend(more),
            }
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        if self.objects.is_empty() {
            self.warnings
                .add("the input holds no manifests. If it was piped from a command, check whether that failed");
        }
        if let Some(index) = (0..self.objects.len()).find(|index| self.is_spared(*index) && self.has_own_policy(*index))
        {
            self.generated.keep_admission_policy(index);
        }
        self.generated.place(&mut edits);
        Ok((edits, self.warnings.into_messages()))
    }

    /// Whether `--remove` is limited to a selection that this object is not in.
    fn is_spared(&self, index: usize) -> bool {
        self.options.remove && !self.selected.is_empty() && !self.selected.contains(&index)
    }

    fn has_own_policy(&self, index: usize) -> bool {
        let object = &self.objects[index];
        let workload = WorkloadManifest::read(object).ok().flatten().filter(|_| !object.is_made_by_a_controller());
        let injected = workload.filter(|workload| workload.spec.sidecar().is_some());
        injected.is_some_and(|workload| InjectionRecord::read(&workload).admission_policy == AdmissionPolicy::Included)
    }

    /// The object's new value, or `None` if reroll has nothing to do with it.
    fn rewrite(&mut self, index: usize, object: &ManifestObject<'_>) -> Result<Option<Value>, Vec<Error>> {
        if object.is_made_by_a_controller() || self.is_spared(index) {
            return Ok(None);
        }
        if !self.options.remove {
            object.check_kind().map_err(|error| vec![error])?;
            if workload_ref(object).is_none() {
                advice::on_misplaced_settings(object, &mut self.warnings)?;
            } else if select::has_settings(object)
                && !self.objects.iter().any(|other| takes_template_from(object, other))
            {
                advice::on_an_absent_deployment(object, &mut self.warnings);
            }
        }
        let profile = self.options.profile.filter(|_| self.profiled.contains(&index));
        let is_referred_to = object.kind == "Deployment"
            && self
                .rollouts
                .iter()
                .any(|rollout| takes_template_from(rollout, object) && select::has_settings(rollout));
        let may_get_sidecar =
            !self.options.remove && (profile.is_some() || is_referred_to || select::has_settings(object));
        if !may_get_sidecar && !select::has_sidecar(object) {
            return Ok(None);
        }
        let Some(mut workload) = WorkloadManifest::read(object).map_err(|error| vec![error])? else { return Ok(None) };
        workload.find_its_rollout(self.rollouts.iter().copied());
        let mut record = InjectionRecord::read(&workload);
        let mut value = object.value.clone();
        self.generated.mark_outdated(index);
        if self.options.remove {
            pod::remove(&mut value, &workload, record);
            annotate::remove(&mut value, object);
            return Ok(Some(value));
        }
        if let Some(profile) = profile {
            record.profile |= select::add_profile(profile, &mut workload, &mut value);
        }
        record.admission_policy = self.options.admission_policy.unwrap_or(record.admission_policy);
        record.account = self.options.service_account.unwrap_or(record.account);
        let mut target = InjectTarget::read(workload, &mut self.warnings)?;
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
        target: &InjectTarget<'_>,
        mut record: InjectionRecord,
        value: &mut Value,
    ) -> Result<(), Error> {
        let (choices, admission_policy) = (&self.options.sidecar, record.admission_policy);
        if !target.policy.needs_api() {
            account::restore(value, &target.workload, &mut record);
            return fitting::add_sidecar(value, target, &self.limit_ranges, choices, record, &mut self.warnings)
                .map(drop);
        }
        let name = self.generated.claim_role_name(&target.workload.object)?;
        let account = self.accounts.assign(target, &name, value, &mut record, &mut self.warnings)?;
        let user = fitting::add_sidecar(value, target, &self.limit_ranges, choices, record, &mut self.warnings)?;
        let rights = rights_of(target, user);
        self.renames.check(target, &rights)?;
        advice::on_rights(target, &mut self.warnings);

        if let Some(object) = account.object {
            self.generated.add_account(index, object)?;
        }
        let home = self.generated.home_of(&self.objects[index]);
        let grantee = Grantee { target, name: &name, account: &account.name, home };
        self.generated.add(index, grantee.role(&rights, admission_policy));
        if let Some(grant) = grantee.limited_patch(&rights).filter(|_| admission_policy == AdmissionPolicy::Included) {
            self.generated.add_admission_policy(index);
            self.generated.add(index, grant);
        }
        for (namespace, rights) in rights::elsewhere(&target.policy) {
            let cause = format!(
                "it watches a source in the namespace {namespace}, and a binding there must name the workload's own \
                 namespace; set metadata.namespace, or pass --namespace"
            );
            self.generated.add(index, grantee.role_in(namespace, &rights).ok_or_else(|| target.about_object(cause))?);
        }
        Ok(())
    }
}

/// In the workload's own namespace. `user` is the one that the sidecar runs as.
fn rights_of(target: &InjectTarget<'_>, user: User) -> Vec<Right> {
    let (policy, workload) = (&target.policy, &target.workload);
    let can_read_volume = |volume: &str| file_modes::user_can_read(target.pod_spec(), volume, user);
    let mut rights = rights::needed(policy, workload.kind.zip(workload.object.name()), can_read_volume);
    let rollout = workload.rollout.as_ref().and_then(ManifestObject::name);
    rights.extend(rollout.into_iter().flat_map(|name| rights::on_a_borrower(policy, name)));
    rights.extend(workload.optional_rights(policy));
    rights
}
