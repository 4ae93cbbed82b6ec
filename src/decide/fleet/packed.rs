//! A value that the controller caches, in one small allocation.
//!
//! The form is positional and never leaves memory. So a type that is packed may not skip a field only when it is written,
//! or flatten one, and it must be read without a look at what comes next.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Packed<T>(Box<[u8]>, PhantomData<T>);

impl<T: Serialize + DeserializeOwned + Default> Packed<T> {
    pub fn new(value: &T) -> Self {
        let pack = |value: &T| postcard::to_allocvec(value).unwrap_or_default();
        // A copy, since a buffer that is shrunk in place leaves a hole beside each cached object.
        let packed = Self(pack(value).as_slice().into(), PhantomData);
        debug_assert!(!packed.0.is_empty() && *packed.0 == pack(&packed.unpack()), "it does not unpack as it was");
        packed
    }

    pub fn unpack(&self) -> T {
        postcard::from_bytes(&self.0).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{model::pod::Pod, workload::Workload};

    fn assert_unpacks<T: Serialize + DeserializeOwned + Default + PartialEq + std::fmt::Debug>(
        json: serde_json::Value,
    ) {
        let value: T = serde_json::from_value(json).unwrap();
        assert_ne!(value, T::default());
        assert_eq!(Packed::new(&value).unpack(), value);
    }

    #[test]
    fn a_pod_and_a_workload_unpack_with_their_rare_fields_and_their_empty_values() {
        let (time, source) = ("2026-01-02T03:04:05.000000006Z", json!({"name": "a", "items": [{"key": "k"}]}));
        let container = json!({
            "name": "app", "args": [""], "ports": [{"containerPort": 80}], "lifecycle": {"postStart": {"exec": {}}},
            "env": [{"name": "A", "valueFrom": {"fileKeyRef": source}}], "envFrom": [{"secretRef": source}],
            "volumeMounts": [{"name": "v", "readOnly": true}], "readinessProbe": {},
        });
        let volumes = json!([
            {"projected": {"sources": [{"configMap": source}]}},
            {"csi": {"volumeAttributes": {"secretProviderClass": "c"}}},
        ]);
        let metadata = json!({"annotations": {"a": ""}, "deletionTimestamp": time, "ownerReferences": [{"uid": "1"}]});
        let spec = json!({"containers": [container], "volumes": volumes});
        let exited =
            json!({"lastState": {"terminated": {"exitCode": -1, "finishedAt": time}}, "state": {"waiting": {}}});
        assert_unpacks::<Pod>(json!({"metadata": metadata, "spec": spec, "status": {"containerStatuses": [exited]}}));

        let template = json!({"metadata": metadata, "spec": spec});
        let status = json!({"observedGeneration": "3", "pauseConditions": [{}], "canary": {"currentExperiment": "e"}});
        let spec = json!({"replicas": 0, "template": template, "jobTemplate": {"spec": {"template": template}}});
        assert_unpacks::<Workload>(json!({"metadata": metadata, "spec": spec, "status": status}));
    }
}
