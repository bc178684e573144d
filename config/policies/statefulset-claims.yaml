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
  # Another StatefulSet that uses the claim. The name data-my-db-0 fits the template data of my-db, and data-my of db.
  related:
    group: apps
    kind: StatefulSet
    match: |-
      related.metadata.name != child.metadata.labels['policies.belay.dev/statefulset'] && (
      related.spec.?volumeClaimTemplates.orValue([]).exists(template,
        child.metadata.name == template.metadata.name + '-' + related.metadata.name + child.metadata.name.find('-[0-9]+$')) ||
      related.spec.template.spec.?volumes.orValue([]).exists(volume,
        volume.?persistentVolumeClaim.?claimName.orValue('') == child.metadata.name))
  # Only a claim that one of the StatefulSet's templates would make, named TEMPLATE-STATEFULSET-N. A scale-down
  # leaves higher numbers behind, but one that is 1,000 past the last Pod's is more likely a backup's date.
  keepIf: |-
    related != null ||
    !owner.spec.?volumeClaimTemplates.orValue([]).exists(template,
      child.metadata.name == template.metadata.name + '-' + owner.metadata.name + child.metadata.name.find('-[0-9]+$')) ||
    !child.metadata.name.matches('-(0|[1-9][0-9]{0,9})$') ||
    int(child.metadata.name.find('[0-9]+$')) >= owner.spec.?ordinals.?start.orValue(0) + owner.spec.?replicas.orValue(1) + 1000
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
      # Nothing but its name ties a claim to its StatefulSet. The template's name may have hyphens too,
      # so each StatefulSet whose name fits the end is an owner if it has a template for the rest.
      name:
        field: name
        pattern: ^[^-]+-(.+)-[0-9]+$
      suffixMatch: |-
        owner.spec.?volumeClaimTemplates.orValue([]).exists(template,
          child.metadata.name == template.metadata.name + '-' + owner.metadata.name + child.metadata.name.find('-[0-9]+$'))
  deleteChildren: AfterOwner
  # A StatefulSet of the same name that is back within this time gets its data back.
  delay: 1h
  childFinalizer: None
  # A StatefulSet that mounts the claim by name.
  related:
    group: apps
    kind: StatefulSet
    match: |-
      related.spec.template.spec.?volumes.orValue([]).exists(volume,
        volume.?persistentVolumeClaim.?claimName.orValue('') == child.metadata.name)
  # Only a claim that one of the StatefulSet's templates would make, named TEMPLATE-STATEFULSET-N. A scale-down
  # leaves higher numbers behind, but one that is 1,000 past the last Pod's is more likely a backup's date.
  keepIf: |-
    related != null ||
    !owner.spec.?volumeClaimTemplates.orValue([]).exists(template,
      child.metadata.name == template.metadata.name + '-' + owner.metadata.name + child.metadata.name.find('-[0-9]+$')) ||
    !child.metadata.name.matches('-(0|[1-9][0-9]{0,9})$') ||
    int(child.metadata.name.find('[0-9]+$')) >= owner.spec.?ordinals.?start.orValue(0) + owner.spec.?replicas.orValue(1) + 1000
