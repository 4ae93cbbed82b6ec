//! How the command line names what to report on.

use crate::{
    commands::status::Target,
    model::{meta::Owner, source::Source},
};

#[test]
fn a_target_is_a_workload_a_source_or_any_other_owner() {
    assert!(matches!("sts/db".parse(), Ok(Target::Workload(_))));
    assert_eq!("CM/db".parse(), Ok(Target::Source(Source::config_map("db"))));
    assert!(matches!("Job/db".parse(), Ok(Target::Owner(_))));
    for text in ["db", "/etc/db", "a b/db"] {
        assert!(text.parse::<Target>().unwrap_err().contains("is not KIND/NAME"), "{text}");
    }
    for text in ["secret/", "job/a?b", "deploy/../x"] {
        assert!(text.parse::<Target>().unwrap_err().contains("is not a Kubernetes name"), "{text}");
    }
}

#[test]
fn an_owner_is_named_as_kubectl_names_it() {
    let owner =
        Owner { api_version: "apps/v1".into(), kind: "ReplicaSet".into(), name: "a".into(), ..Owner::default() };
    let names_it = |text: &&str| matches!(text.parse(), Ok(Target::Owner(argument)) if argument.names(&owner));
    assert!(["rs/a", "ReplicaSet/a", "replicasets.apps/a"].iter().all(names_it));
    assert!(!["rs/b", "job/a", "replicaset.example.com/a"].iter().any(names_it));
}
