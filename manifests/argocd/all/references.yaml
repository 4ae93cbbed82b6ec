# Written by tests/manifests from the output of reroll inject. Do not edit.
nameReference:
- kind: WorkloadName
  fieldSpecs:
  - kind: Role
    path: rules/resourceNames
- kind: WorkloadName
  fieldSpecs:
  - kind: ClusterRole
    path: rules/resourceNames
- kind: ValidatingAdmissionPolicy
  fieldSpecs:
  - kind: ValidatingAdmissionPolicyBinding
    path: spec/policyName
