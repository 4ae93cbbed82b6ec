//! The gate: no restart into an argocd-cm that Argo CD cannot start with.

use super::{
    World,
    input::{Live, Subject},
    rule::Hold,
};
use crate::{
    model::{
        clock::Time,
        digest::Hasher,
        finding::{Finding, Severity},
        notice::{Notice, Reason},
        source::Source,
    },
    policy::profile::Gate,
};

const MAX_NOTICES: usize = 10;

impl World {
    pub(super) fn note_findings(&mut self, source: &Source, findings: Result<Vec<Finding>, String>) {
        match (self.live.get_mut(source), findings) {
            (Some(live), Ok(findings)) => {
                // An error that was mended is new when it returns: the pod may have started only once it was gone.
                if let Some(inherited) = &mut self.memory.inherited_errors {
                    inherited.retain(|error| findings.iter().any(|finding| finding.identity() == *error));
                }
                live.findings = Some(findings);
                self.inherit_errors(source);
            }
            (Some(_), Err(cause)) => {
                let message =
                    format!("Restarts are held, since {source} could not be checked: {cause}. reroll keeps trying.");
                self.news.push(Notice::once(Reason::SidecarFault, &message));
            }
            (None, _) => {}
        }
    }

    pub(super) fn awaits_check(&self, source: &Source, live: &Live) -> bool {
        let gate = self.in_force.as_ref().and_then(|in_force| in_force.policy.gate.as_ref());
        live.findings.is_none() && gate.is_some_and(|gate| gate.source == *source)
    }

    /// At the first check, notes the errors that the pod evidently runs with.
    fn inherit_errors(&mut self, source: &Source) {
        let Some(live) = self.live.get(source) else { return };
        let (Some(findings), Some(pod), None) = (&live.findings, &self.pod, &self.memory.inherited_errors) else {
            return;
        };
        let first_start = pod.starts().filter(|(name, _)| !pod.spec.runs_once(name)).map(|(_, started)| started).min();
        let unedited = first_start.is_none_or(|started| {
            live.sighting.edited.is_none_or(|edited| edited < started || edited <= pod.created())
        });
        let errors = findings.iter().filter(|finding| unedited && finding.severity == Severity::Error);
        self.memory.inherited_errors = Some(errors.map(Finding::identity).collect());
    }

    fn holds(&self, finding: &Finding) -> bool {
        let inherited =
            self.memory.inherited_errors.as_ref().is_some_and(|errors| errors.contains(&finding.identity()));
        finding.severity == Severity::Error && !inherited
    }

    /// Adds the gate's notices, and says whether it is shut.
    pub(super) fn check_gate(&self, gate: &Gate, notices: &mut Vec<Notice>, now: Time) -> Option<Hold> {
        let live =
            self.live.get(&gate.source).filter(|_| !self.is_out_of_touch(&Subject::Source(gate.source.clone()), now));
        let Some((live, findings)) = live.and_then(|live| Some((live, live.findings.as_ref()?))) else {
            return Some(Hold::Unreachable);
        };
        let mut findings: Vec<&Finding> =
            findings.iter().filter(|found| found.severity != Severity::Note && gate.concerns(found)).collect();
        findings.sort_by_key(|finding| !self.holds(finding));
        for finding in findings.iter().take(MAX_NOTICES) {
            let Finding { key, line, cause, effect, fix, .. } = finding;
            let place = line.map(|line| format!(", line {line}")).unwrap_or_default();
            let (reason, opening) = if self.holds(finding) {
                (Reason::ConfigInvalid, "Restarts are held. ")
            } else {
                (Reason::ConfigSuspect, "")
            };
            let value =
                live.sighting.keys.as_ref().and_then(|keys| keys.get(key)).map(|entry| entry.bytes.keyed(&live.uid));
            let occurrence = Hasher::default().add(finding.identity()).add(value.unwrap_or_default()).finish();
            notices.push(Notice::new(
                reason,
                occurrence,
                &format!("{opening}{}: {key}{place}: {cause}. Effect: {effect}. Fix: {fix}.", gate.source),
            ));
        }
        findings.iter().any(|finding| self.holds(finding)).then_some(Hold::ConfigInvalid)
    }
}
