# A Certificate's Secret goes an hour after the Certificate. It holds a private key,
# so this applies only where a label on the Secret or on its namespace asks for it.
# See docs/ready-made-policies.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-cert-manager
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [get, list, watch, patch, update]
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: cert-manager-secrets
spec:
  children:
    kinds:
      - {group: "", kind: Secret}
    selector:
      matchLabels: {policies.belay.dev/cert-manager: "true"}
  owner:
    group: cert-manager.io
    kind: Certificate
    from:
      name: {annotation: cert-manager.io/certificate-name}
  deleteChildren: AfterOwner
  # A Certificate of the same name that is back within this time gets its key back.
  delay: 1h
  childFinalizer: None
  # After a rename the Secret names the old Certificate until the new one has been issued.
  related:
    group: cert-manager.io
    kind: Certificate
    match: related.spec.secretName == child.metadata.name
  # Copies of the Secret carry the annotation too, and so does one that the Certificate has moved on from.
  keepIf: |-
    related != null || owner.spec.secretName != child.metadata.name
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: cert-manager-namespaces
spec:
  children:
    kinds:
      - {group: "", kind: Secret}
    namespaceSelector:
      matchLabels: {policies.belay.dev/cert-manager: "true"}
    # A Secret's own label decides where it has one, so "false" opts it out.
    selector:
      matchExpressions:
        - {key: policies.belay.dev/cert-manager, operator: DoesNotExist}
  owner:
    group: cert-manager.io
    kind: Certificate
    from:
      name: {annotation: cert-manager.io/certificate-name}
  deleteChildren: AfterOwner
  # A Certificate of the same name that is back within this time gets its key back.
  delay: 1h
  childFinalizer: None
  # After a rename the Secret names the old Certificate until the new one has been issued.
  related:
    group: cert-manager.io
    kind: Certificate
    match: related.spec.secretName == child.metadata.name
  # Copies of the Secret carry the annotation too, and so does one that the Certificate has moved on from.
  keepIf: |-
    related != null || owner.spec.secretName != child.metadata.name
