# A Helm release's operator, with all that it runs on, outlasts the finalizers of the
# release's own objects in a `helm uninstall`. Helm waits meanwhile.
#
# The ClusterRole lets Belay impersonate anyone, which is as much as cluster-admin. Belay
# deletes the release's finalized objects ahead of Helm, and does so as the user who runs
# Helm, so that RBAC and admission judge each delete as they would have judged Helm's.
# See docs/teardown-policy.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-teardown-helm
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  - apiGroups: [""]
    resources: [groups, serviceaccounts, users]
    verbs: [impersonate]
  # A user's UID and extra information. RBAC has no other way to name every key of the latter.
  - apiGroups: [authentication.k8s.io]
    resources: ["*"]
    verbs: [impersonate]
  # Helm's records.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch]
---
apiVersion: belay.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: helm
spec:
  scope: HelmRelease
  timeout: 10m
  holdNeeded: true
---
# A controller that uninstalls a release in a finalizer needs Helm's record of it. Without
# the record it takes the release for gone, and leaves its objects outside the namespace behind.
apiVersion: belay.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: helm-storage
spec:
  timeout: 10m
  failurePolicy: Ignore
  hold:
    - {group: rbac.authorization.k8s.io, kind: Role}
    - {group: rbac.authorization.k8s.io, kind: RoleBinding}
    - {group: "", kind: ServiceAccount}
    - group: ""
      kind: Secret
      selector:
        matchLabels: {owner: helm}
