//! `reroll inject`: manifests in, and the same manifests with the sidecar and its permissions out. No I/O.
//!
//! It makes one pass over the input. [`selection`] chooses the workloads, [`pod`] adds the sidecar to each,
//! [`permissions`] and [`generated`] make the objects that go beside them, and [`output`] writes the result.

mod generated;
mod mounts;
pub mod options;
pub mod output;
mod permissions;
mod pod;
pub mod quantity;
mod resources;
pub mod selection;
mod sidecar;
mod user;

use std::{collections::BTreeSet, fmt::Display};

use serde_json::Value;

pub use self::{
    generated::NAME_SUFFIX,
    user::{IMAGE_USER, sidecar_can_read},
};
use self::{
    generated::{Generated, Renames},
    options::{AdmissionPolicy, InjectFormat, InjectOptions, InjectionRecord},
    output::{
        ObjectEdit, ResourceList, check_not_injected, warnings_on_additions, write_component, write_patches,
        write_resources,
    },
    permissions::{Accounts, Grantee, restore_account},
    selection::{annotate, remove_added_annotations},
};
use crate::{
    argocd::profile::PROFILES,
    commands::{
        check::{report::Diagnostic, unrendered::annotations_in_values},
        sources::references_in,
        terminal::printable,
        workload::{WorkloadManifest, takes_template_from, workload_ref},
    },
    manifest::{self, Document, Error, ManifestObject},
    policy::{
        self, Policy,
        action::Action,
        annotations::{self, Problem},
        rights,
    },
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
        list.check_items()?;
        let (edits, warnings) = find_edits(documents, &objects, options)?;
        let (_, edited) = output::apply(list.document(), edits.into_iter());
        return Ok(Injected { text: list.answer(edited.unwrap_or_default(), &warnings), warnings });
    }
    let is_additions_only = options.format.is_some_and(InjectFormat::is_additions_only);
    if is_additions_only {
        check_not_injected(&objects)?;
    }
    let (edits, mut warnings) = find_edits(documents, &objects, options)?;
    if is_additions_only {
        warnings.extend(warnings_on_additions(&objects, &edits));
    }
    let text = match options.format {
        Some(InjectFormat::Patches) => write_patches(&objects, &edits)?,
        Some(InjectFormat::Component) => write_component(&objects, &edits)?,
        Some(InjectFormat::Resources) => write_resources(&edits),
        Some(InjectFormat::Yaml | InjectFormat::Json) | None => output::write(documents, edits, options.format),
    };
    Ok(Injected { text, warnings })
}

/// The annotations that get no sidecar, since Helm has yet to make workloads of the values that hold them.
pub fn notes(documents: &[Document]) -> Vec<String> {
    let note = |object: ManifestObject<'_>| {
        let Diagnostic { file, line, cause, .. } = annotations_in_values(&object)?;
        let fix = "render the chart first and inject into its output, or let the controller serve its workloads";
        Some(printable(&format!("{file}:{line}: {}: {cause}; {fix}", object.title())))
    };
    manifest::objects(documents).filter_map(note).collect()
}

/// One edit for each of the documents' `objects`, and the warnings.
fn find_edits(
    documents: &[Document],
    objects: &[ManifestObject<'_>],
    options: &InjectOptions,
) -> Result<(Vec<ObjectEdit>, Vec<String>), Vec<Error>> {
    let profiled = selection::for_profile(objects, options.profile)?;
    let selected = options.selection.find(objects)?;
    if selected.is_empty() || options.remove {
        return Injection::new(options, objects, profiled, selected).rewrite_all();
    }
    // From here on, a selected workload is like one that came with these annotations.
    let annotated = annotate(documents, &selected, &options.annotations, &profiled)?;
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
        Ok((edits, self.warnings.0))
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
            object.check_kind()?;
            if workload_ref(object).is_none() {
                selection::check_misplaced_settings(object, &mut self.warnings)?;
            } else if selection::has_settings(object)
                && !self.objects.iter().any(|other| takes_template_from(object, other))
            {
                let cause = "the sidecar goes in the Deployment that its workloadRef names; pass that Deployment too";
                self.warnings.add(object.about(&["spec", "workloadRef"], cause));
            }
        }
        let profile = self.options.profile.filter(|_| self.profiled.contains(&index));
        let is_referred_to = self
            .rollouts
            .iter()
            .any(|rollout| takes_template_from(rollout, object) && selection::has_settings(rollout));
        let may_get_sidecar =
            !self.options.remove && (profile.is_some() || is_referred_to || selection::has_settings(object));
        if !may_get_sidecar && !selection::has_sidecar(object) {
            return Ok(None);
        }
        let Some(mut workload) = WorkloadManifest::read(object)? else { return Ok(None) };
        workload.find_its_rollout(self.rollouts.iter().copied());
        let mut record = InjectionRecord::read(&workload);
        let mut value = object.value.clone();
        self.generated.mark_outdated(index);
        if self.options.remove {
            pod::remove_sidecar(&mut value, &workload, record);
            remove_added_annotations(&mut value, object);
            return Ok(Some(value));
        }
        if let Some(profile) = profile {
            record.profile |= selection::add_profile(profile, &mut workload, &mut value);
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
            self.add_sidecar(index, &target, record, &mut value)?;
        } else {
            selection::warn_of_no_sidecar(&target, &mut self.warnings);
            pod::remove_sidecar(&mut value, &target.workload, record);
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
            restore_account(value, &target.workload, &mut record);
            return pod::add_sidecar(value, target, &self.limit_ranges, choices, record, &mut self.warnings).map(drop);
        }
        let name = self.generated.claim_role_name(&target.workload.object)?;
        let account = self.accounts.assign(target, &name, value, &mut record, &mut self.warnings)?;
        let user = pod::add_sidecar(value, target, &self.limit_ranges, choices, record, &mut self.warnings)?;
        let rights = permissions::rights_of(target, user);
        self.renames.check(target, &rights)?;
        if admission_policy != AdmissionPolicy::Off {
            self.accounts.check_its_own_patch(target, &account.name, &rights)?;
        }
        permissions::warn_of_name_patterns(target, &mut self.warnings);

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

/// A workload that may get the sidecar, together with its policy.
pub struct InjectTarget<'a> {
    pub workload: WorkloadManifest<'a>,
    pub policy: Policy,
}

impl<'a> InjectTarget<'a> {
    /// Fails with one error for each invalid annotation.
    pub fn read(workload: WorkloadManifest<'a>, warnings: &mut Warnings) -> Result<Self, Vec<Error>> {
        let parsed = policy::read(&workload.subject(), &PROFILES);
        if !parsed.errors.is_empty() {
            return Err(parsed.errors.iter().map(|problem| workload.locate(problem)).collect());
        }
        for problem in &parsed.warnings {
            warnings.add(workload.locate(problem));
        }
        Ok(Self { workload, policy: parsed.policy })
    }

    /// The pod spec as it is in the input.
    pub fn pod_spec(&self) -> &'a Value {
        self.workload.pod_spec()
    }

    /// One of reroll's own annotations always asks for the sidecar.
    /// Another reloader's does so only if it watches something, on a kind that reroll can roll. Evictions are left to the controller.
    fn wants_sidecar(&self) -> bool {
        let mut names = self.workload.annotations.keys().chain(self.workload.template_annotations.keys());
        let has_own_setting = names.any(|name| annotations::is_setting(name));
        let is_asked_for = has_own_setting || (!self.policy.watches_nothing() && self.workload.kind.is_some());
        is_asked_for && self.policy.settings.action != Action::Evict
    }

    /// A message that points at the workload's name.
    pub fn about_object(&self, cause: impl Display) -> Error {
        self.workload.object.about(&["metadata", "name"], cause)
    }

    /// A message that points at an annotation.
    pub fn about_setting(&self, name: &str, cause: impl Display) -> Error {
        self.workload.locate(&Problem::new(name, cause))
    }

    /// A message that points at a field of the pod spec.
    pub fn about_pod_spec(&self, field: &str, cause: impl Display) -> Error {
        self.workload.object.about(&[self.workload.template_path, &["spec", field]].concat(), cause)
    }
}

/// What the user should know, though it does not stop the injection.
#[derive(Default)]
pub struct Warnings(Vec<String>);

impl Warnings {
    pub fn add(&mut self, message: impl Display) {
        self.0.push(format!("{message}"));
    }

    /// For what concerns the whole run, and would be the same for each workload.
    pub fn add_once(&mut self, message: String) {
        if !self.0.contains(&message) {
            self.0.push(message);
        }
    }
}
