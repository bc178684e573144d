# The Secrets and ConfigMaps that Kyverno clones and synchronizes go with their
# source, even if Kyverno is down when that is deleted.
# See docs/ready-made-policies.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-kyverno
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [kyverno.io]
    resources: [clusterpolicies]
    verbs: [get, list, watch]
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: kyverno-secrets
spec:
  children:
    kinds:
      - {group: "", kind: Secret}
    # Only a ClusterPolicy's clones: it has rules and no namespace.
    selector:
      matchLabels:
        generate.kyverno.io/source-kind: Secret
        generate.kyverno.io/policy-namespace: ""
      matchExpressions:
        - {key: generate.kyverno.io/rule-name, operator: Exists}
  owner:
    kind: Secret
    namespaceSelector: {}
    from:
      uid: {label: generate.kyverno.io/source-uid}
  # Kyverno clones a deleted copy again for as long as its source can be read.
  deleteChildren: AfterOwner
  childFinalizer: None
  related:
    group: kyverno.io
    kind: ClusterPolicy
    name: {label: generate.kyverno.io/policy-name}
  # A clone goes only while its rule exists and synchronizes. A rule that the source
  # itself triggers may have fired on this very deletion, to make a backup.
  keepIf: |-
    related == null || !related.spec.?rules.orValue([]).exists(rule,
      rule.name == child.metadata.labels['generate.kyverno.io/rule-name'] &&
      rule.?generate.synchronize.orValue(false) &&
      !(child.metadata.labels[?'generate.kyverno.io/trigger-uid'].orValue('') == child.metadata.labels['generate.kyverno.io/source-uid'] &&
        (has(rule.preconditions) ||
          ([rule.match] + rule.match.?any.orValue([]) + rule.match.?all.orValue([])).exists(filter,
            'DELETE' in filter.?resources.operations.orValue([])))))
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: kyverno-configmaps
spec:
  children:
    kinds:
      - {group: "", kind: ConfigMap}
    # Only a ClusterPolicy's clones: it has rules and no namespace.
    selector:
      matchLabels:
        generate.kyverno.io/source-kind: ConfigMap
        generate.kyverno.io/policy-namespace: ""
      matchExpressions:
        - {key: generate.kyverno.io/rule-name, operator: Exists}
  owner:
    kind: ConfigMap
    namespaceSelector: {}
    from:
      uid: {label: generate.kyverno.io/source-uid}
  # Kyverno clones a deleted copy again for as long as its source can be read.
  deleteChildren: AfterOwner
  childFinalizer: None
  related:
    group: kyverno.io
    kind: ClusterPolicy
    name: {label: generate.kyverno.io/policy-name}
  # A clone goes only while its rule exists and synchronizes. A rule that the source
  # itself triggers may have fired on this very deletion, to make a backup.
  keepIf: |-
    related == null || !related.spec.?rules.orValue([]).exists(rule,
      rule.name == child.metadata.labels['generate.kyverno.io/rule-name'] &&
      rule.?generate.synchronize.orValue(false) &&
      !(child.metadata.labels[?'generate.kyverno.io/trigger-uid'].orValue('') == child.metadata.labels['generate.kyverno.io/source-uid'] &&
        (has(rule.preconditions) ||
          ([rule.match] + rule.match.?any.orValue([]) + rule.match.?all.orValue([])).exists(filter,
            'DELETE' in filter.?resources.operations.orValue([])))))
