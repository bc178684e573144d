# RBAC, and the Secrets and ConfigMaps labelled as credentials, outlast the
# finalizers in a terminating namespace.
# See docs/ready-made-policies.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-teardown-credentials
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  # For a Belay that may not read every kind. It writes nothing for this policy.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch]
---
apiVersion: belay.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: credentials
spec:
  hold:
    - {group: rbac.authorization.k8s.io, kind: Role}
    - {group: rbac.authorization.k8s.io, kind: RoleBinding}
    - {kind: ServiceAccount}
    - kind: Secret
      selector:
        matchLabels: {policies.belay.dev/credentials: "true"}
    - kind: ConfigMap
      selector:
        matchLabels: {policies.belay.dev/credentials: "true"}
