//! The settings as they are written on a workload, before they are read.

use serde::{Deserialize, Serialize};

use crate::{
    model::{
        digest::{Digest, Hasher},
        objects::{Annotations, workload::Workload},
    },
    policy,
};

/// The annotations that are settings: those on the workload, and those on its pod template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WrittenSettings(pub Annotations, pub Annotations);

impl WrittenSettings {
    pub fn new(workload: &Annotations, template: &Annotations) -> Self {
        let settings = |all: &Annotations| {
            let mut settings = all.clone();
            settings.retain(|name, _| policy::is_setting(name));
            settings
        };
        Self(settings(workload), settings(template))
    }

    pub fn of(workload: &Workload) -> Self {
        Self::new(&workload.metadata.annotations, &workload.template().metadata.annotations)
    }

    pub fn digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        for (name, value) in self.0.iter().chain(&self.1) {
            hasher.add(name).add(value);
        }
        hasher.finish()
    }
}
