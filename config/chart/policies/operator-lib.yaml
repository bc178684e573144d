# Objects with operator-lib's annotations go with the primary resource that they name.
# Replace Memcached, memcacheds and cache.example.com with your operator's kind,
# resource and group. The ClusterRole lets Belay escalate and bind Roles and
# ClusterRoles, which stamping them takes.
# See docs/ready-made-policies.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-operator-lib-memcacheds.cache.example.com
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets, serviceaccounts, services]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings, roles, rolebindings]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, roles]
    verbs: [escalate, bind]
  - apiGroups: [cache.example.com]
    resources: [memcacheds]
    verbs: [get, list, watch, patch, update]
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: operator-lib-memcacheds.cache.example.com
spec:
  children:
    kinds:
      - {group: "", kind: ConfigMap}
      - {group: "", kind: Secret}
      - {group: "", kind: Service}
      - {group: "", kind: ServiceAccount}
      - {group: rbac.authorization.k8s.io, kind: ClusterRole}
      - {group: rbac.authorization.k8s.io, kind: ClusterRoleBinding}
      - {group: rbac.authorization.k8s.io, kind: Role}
      - {group: rbac.authorization.k8s.io, kind: RoleBinding}
    match: |-
      child.metadata.?annotations[?'operator-sdk/primary-resource-type'].orValue('') == 'Memcached.cache.example.com'
  owner:
    group: cache.example.com
    kind: Memcached
    namespaceSelector: {}
    from:
      name:
        annotation: operator-sdk/primary-resource
        # A cluster-scoped owner is written "/name".
        pattern: ^/?(.+)$
  childFinalizer: None
  # Helm-based operators annotate what is to outlive its owner, and read "keep" in any case.
  keepIf: |-
    'helm.sh/resource-policy' in child.metadata.annotations
