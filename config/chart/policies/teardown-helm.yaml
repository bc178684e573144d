# A Helm release's operator, with its access and credentials, outlasts the finalizers
# of the release's own objects in a `helm uninstall`.
# See docs/teardown-policy.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-teardown-helm
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  # Belay makes the deletes that it has deferred.
  - apiGroups: [""]
    resources: [configmaps, namespaces, pods, secrets, serviceaccounts, services]
    verbs: [get, list, watch, delete]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, clusterroles, rolebindings, roles]
    verbs: [get, list, watch, delete]
---
apiVersion: belay.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: helm
spec:
  scope: HelmRelease
  timeout: 10m
  hold:
    - {group: apps, kind: Deployment}
    - {group: apps, kind: StatefulSet}
    - {group: apps, kind: DaemonSet}
    - {group: apps, kind: ReplicaSet}
    - {group: "", kind: Pod}
    - {group: "", kind: Service}
    - {group: "", kind: Secret}
    - {group: "", kind: ConfigMap}
    - {group: "", kind: Namespace}
    - {group: "", kind: ServiceAccount}
    - {group: rbac.authorization.k8s.io, kind: Role}
    - {group: rbac.authorization.k8s.io, kind: RoleBinding}
    - {group: rbac.authorization.k8s.io, kind: ClusterRole}
    - {group: rbac.authorization.k8s.io, kind: ClusterRoleBinding}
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
