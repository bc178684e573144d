# Reflector's automatic mirrors go with their source. Manual mirrors stay.
# See docs/ready-made-policies.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-reflector
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, patch, update, delete]
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: reflector-secrets
spec:
  children:
    kinds:
      - {group: "", kind: Secret}
    # Reflector writes "True" on the mirrors that it makes, "False" on a user's.
    match: |-
      child.metadata.?annotations[?'reflector.v1.k8s.emberstack.com/auto-reflects'].orValue('').lowerAscii() == 'true'
  owner:
    kind: Secret
    namespaceSelector: {}
    from:
      name: {annotation: reflector.v1.k8s.emberstack.com/reflects}
  # Any change to a source, its deletionTimestamp too, makes Reflector fill in missing mirrors.
  deleteChildren: AfterOwner
  childFinalizer: None
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: reflector-configmaps
spec:
  children:
    kinds:
      - {group: "", kind: ConfigMap}
    # Reflector writes "True" on the mirrors that it makes, "False" on a user's.
    match: |-
      child.metadata.?annotations[?'reflector.v1.k8s.emberstack.com/auto-reflects'].orValue('').lowerAscii() == 'true'
  owner:
    kind: ConfigMap
    namespaceSelector: {}
    from:
      name: {annotation: reflector.v1.k8s.emberstack.com/reflects}
  # Any change to a source, its deletionTimestamp too, makes Reflector fill in missing mirrors.
  deleteChildren: AfterOwner
  childFinalizer: None
