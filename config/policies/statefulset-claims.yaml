# A StatefulSet's PersistentVolumeClaims go an hour after the StatefulSet. They hold
# data, so this applies only where a label on the claim or on its namespace asks for it.
# See docs/ready-made-policies.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-statefulset-claims
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, patch, update]
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: statefulset-claims
spec:
  children:
    kinds:
      - {group: "", kind: PersistentVolumeClaim}
  owner:
    group: apps
    kind: StatefulSet
    from:
      name: {label: policies.belay.dev/statefulset}
  deleteChildren: AfterOwner
  # A StatefulSet of the same name that is back within this time gets its data back.
  delay: 1h
  childFinalizer: None
  # Only a claim that one of the StatefulSet's templates would make, named TEMPLATE-STATEFULSET-N.
  keepIf: |-
    !owner.spec.?volumeClaimTemplates.orValue([]).exists(template,
      child.metadata.name == template.metadata.name + '-' + owner.metadata.name + child.metadata.name.find('-[0-9]+$')) ||
    !child.metadata.name.matches('-[0-9]+$')
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: statefulset-claims-namespaces
spec:
  children:
    kinds:
      - {group: "", kind: PersistentVolumeClaim}
    namespaceSelector:
      matchLabels: {policies.belay.dev/statefulset-claims: "true"}
    selector:
      matchExpressions:
        - {key: policies.belay.dev/statefulset, operator: DoesNotExist}
  owner:
    group: apps
    kind: StatefulSet
    from:
      # Nothing but its name ties a claim to its StatefulSet, so this takes the template's name for one word.
      name:
        field: name
        pattern: ^[^-]+-(.+)-[0-9]+$
  deleteChildren: AfterOwner
  # A StatefulSet of the same name that is back within this time gets its data back.
  delay: 1h
  childFinalizer: None
  # Only a claim that one of the StatefulSet's templates would make, named TEMPLATE-STATEFULSET-N.
  keepIf: |-
    !owner.spec.?volumeClaimTemplates.orValue([]).exists(template,
      child.metadata.name == template.metadata.name + '-' + owner.metadata.name + child.metadata.name.find('-[0-9]+$')) ||
    !child.metadata.name.matches('-[0-9]+$')
