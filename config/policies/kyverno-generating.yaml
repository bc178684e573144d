# The Secrets and ConfigMaps that a Kyverno GeneratingPolicy clones and synchronizes
# go with their source, even if Kyverno is down when that is deleted.
# See docs/ready-made-policies.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-kyverno-generating
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [policies.kyverno.io]
    resources: [generatingpolicies]
    verbs: [get, list, watch]
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: kyverno-generating-secrets
spec:
  children:
    kinds:
      - {group: "", kind: Secret}
    # A ClusterPolicy's clones have a rule's name as well, and kyverno.yaml covers them.
    selector:
      matchLabels: {app.kubernetes.io/managed-by: kyverno}
      matchExpressions:
        - {key: generate.kyverno.io/policy-name, operator: Exists}
        - {key: generate.kyverno.io/rule-name, operator: DoesNotExist}
  owner:
    kind: Secret
    namespaceSelector: {}
    from:
      uid: {label: generate.kyverno.io/source-uid}
  # Kyverno puts a deleted clone back until it has seen the source go.
  deleteChildren: AfterOwner
  childFinalizer: None
  related:
    group: policies.kyverno.io
    kind: GeneratingPolicy
    name: {label: generate.kyverno.io/policy-name}
  # A clone goes only while its policy exists and synchronizes. A policy that the
  # source itself triggers may have fired on this very deletion, to make a backup.
  keepIf: |-
    related == null || !related.spec.?evaluation.synchronize.enabled.orValue(false) ||
    child.metadata.labels[?'generate.kyverno.io/trigger-uid'].orValue('') == child.metadata.labels['generate.kyverno.io/source-uid'] &&
      related.spec.?matchConstraints.resourceRules.orValue([]).exists(rule,
        rule.?operations.orValue([]).exists(operation, operation in ['DELETE', '*']))
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: kyverno-generating-configmaps
spec:
  children:
    kinds:
      - {group: "", kind: ConfigMap}
    # A ClusterPolicy's clones have a rule's name as well, and kyverno.yaml covers them.
    selector:
      matchLabels: {app.kubernetes.io/managed-by: kyverno}
      matchExpressions:
        - {key: generate.kyverno.io/policy-name, operator: Exists}
        - {key: generate.kyverno.io/rule-name, operator: DoesNotExist}
  owner:
    kind: ConfigMap
    namespaceSelector: {}
    from:
      uid: {label: generate.kyverno.io/source-uid}
  # Kyverno puts a deleted clone back until it has seen the source go.
  deleteChildren: AfterOwner
  childFinalizer: None
  related:
    group: policies.kyverno.io
    kind: GeneratingPolicy
    name: {label: generate.kyverno.io/policy-name}
  # A clone goes only while its policy exists and synchronizes. A policy that the
  # source itself triggers may have fired on this very deletion, to make a backup.
  keepIf: |-
    related == null || !related.spec.?evaluation.synchronize.enabled.orValue(false) ||
    child.metadata.labels[?'generate.kyverno.io/trigger-uid'].orValue('') == child.metadata.labels['generate.kyverno.io/source-uid'] &&
      related.spec.?matchConstraints.resourceRules.orValue([]).exists(rule,
        rule.?operations.orValue([]).exists(operation, operation in ['DELETE', '*']))
