# The disk of a deleted PersistentVolumeClaim is kept for a day, and `belay restore` brings the claim back.
# See docs/recovery-policy.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-recover-volumes
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  # If someone deletes the volume of a kept disk, Belay creates another for it. Nothing would ever destroy the disk otherwise.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, patch, create]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch]
---
apiVersion: belay.dev/v1alpha1
kind: RecoveryPolicy
metadata:
  name: volumes
spec:
  keepFor: 24h
  namespaceSelector: {}
