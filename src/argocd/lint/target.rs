//! The group and kind that a customization is for, and whether any resource can match them.

use super::{
    kinds::{self, GroupKind},
    report::{KeyReport, quote},
};
use crate::model::finding::Severity;

const NEVER_APPLIES: &str = "the customization matches no resource, and so does nothing";
const EVERYTHING: GroupKind<'static> = GroupKind { group: "*", kind: "*" };

/// A well-known group whose kinds really start in lower case.
const LOWER_CASE_GROUP: &str = "acid.zalan.do";

/// The end of a key, or the name of an entry in the older key.
#[derive(Clone, Copy)]
pub struct KindPattern<'a> {
    pub name: GroupKind<'a>,
    /// What stands between the group and the kind: `_` in a key, and `/` in the older key.
    separator: char,
    /// True for `_Pod` and `/Pod` too.
    has_separator: bool,
    line: Option<usize>,
}

impl<'a> KindPattern<'a> {
    /// From `resource.customizations.TYPE.TARGET`.
    pub fn of_key(text: &'a str) -> Self {
        Self::split(if text == "all" { "*_*" } else { text }, '_', None)
    }

    /// From the entry on `line` of `resource.customizations`.
    pub fn of_entry(text: &'a str, line: usize) -> Self {
        Self::split(text, '/', Some(line))
    }

    fn split(text: &'a str, separator: char, line: Option<usize>) -> Self {
        let parts = text.rsplit_once(separator);
        let (group, kind) = parts.unwrap_or(("", text));
        Self { name: GroupKind { group, kind }, separator, has_separator: parts.is_some(), line }
    }

    fn has_wildcard(self) -> bool {
        kinds::is_glob(self.name.group) || kinds::is_glob(self.name.kind)
    }

    /// Reports a group and kind that no resource has.
    pub fn check_name(self, report: &mut KeyReport) {
        let GroupKind { group, kind } = self.name;
        let mistake = match (kinds::is_glob(group), kinds::is_glob(kind)) {
            (false, false) => self.name.mistake(),
            (false, true) => kinds::group_mistake(group),
            (true, false) => kinds::kind_mistake(kind),
            (true, true) => None,
        };
        if let Some(cause) = mistake {
            report.warn(self.line, cause, NEVER_APPLIES, self.fix());
        } else if kind.starts_with(|c: char| c.is_ascii_lowercase())
            && !self.has_wildcard()
            && group != LOWER_CASE_GROUP
        {
            // A note, as a custom resource may have such a kind.
            let cause = format!("the kind {} starts in lower case, which few kinds do", quote(kind));
            let effect = "the customization does nothing, unless the kind is spelt exactly so";
            report.add(Severity::Note, self.line, cause, effect, "copy the KIND column of kubectl api-resources");
        }
    }

    /// Reports a way of writing the target that Argo CD does not follow for this type of customization.
    pub fn check_for(self, customization: &str, report: &mut KeyReport) {
        if matches!(customization, "actions" | "knownTypeFields") && self.has_wildcard() {
            let cause =
                format!("Argo CD looks up {customization} by the exact kind, and follows no wildcard or \"all\"");
            report.warn(self.line, cause, NEVER_APPLIES, "repeat it for each kind");
        } else if matches!(customization, "health" | "actions") && self.has_separator && self.name.group.is_empty() {
            let cause = format!("for {customization}, a core kind must have no {:?} before it", self.separator);
            report.warn(self.line, cause, NEVER_APPLIES, format!("write {}", quote(self.name.kind)));
        }
    }

    /// Argo CD looks for the `managedFieldsManagers` of a resource under exactly `group/Kind` and `*/*`.
    pub fn check_for_managers(self, line: usize, report: &mut KeyReport) {
        let (cause, fix) = if self.has_wildcard() && self.name != EVERYTHING {
            ("managedFieldsManagers follows no wildcard but */*", "repeat it for each kind".to_owned())
        } else if !self.has_separator && self.name.is_built_in() {
            let target = format!("{}{}", self.separator, self.name.kind);
            ("managedFieldsManagers is not found under a bare core kind", format!("write the target as {target:?}"))
        } else {
            return;
        };
        report.warn(Some(line), cause, "Argo CD does not ignore the fields of these managers", fix);
    }

    fn fix(self) -> String {
        let separator = self.separator;
        if self.name.kind.eq_ignore_ascii_case("all") && !self.has_separator {
            return format!("write {:?}", if separator == '_' { "all" } else { "*/*" });
        }
        // The group may have been joined to the kind with another character.
        let parts = self.name.kind.rsplit_once(['.', '_']).filter(|_| !self.has_separator);
        let name = parts.map_or(self.name, |(group, kind)| GroupKind { group, kind });
        match name.likely_meant().or_else(|| name.mistake().is_none().then_some(name)) {
            Some(GroupKind { group: "", kind }) => format!("write {}", quote(kind)),
            Some(GroupKind { group, kind }) => format!("write {}", quote(&format!("{group}{separator}{kind}"))),
            None => format!("write group{separator}Kind as kubectl api-resources shows them, with no version"),
        }
    }
}
