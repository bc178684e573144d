# An operator keeps running in its own terminating namespace until the objects
# there are finalized. Kubebuilder's scaffold puts the label below on the
# operator's namespace and on its Pods.
# See docs/ready-made-policies.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-teardown-operator
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  # For a Belay that may not read every kind. It writes nothing for this policy.
  - apiGroups: [""]
    resources: [configmaps, endpoints, pods, secrets, services]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch]
---
apiVersion: belay.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: operator
spec:
  namespaceSelector:
    matchLabels: {control-plane: controller-manager}
  hold:
    - {group: rbac.authorization.k8s.io, kind: Role}
    - {group: rbac.authorization.k8s.io, kind: RoleBinding}
    - {kind: ServiceAccount}
    # Holding Pods holds NetworkPolicies too.
    - kind: Pod
      selector:
        matchLabels: {control-plane: controller-manager}
    - {group: coordination.k8s.io, kind: Lease}
    - {kind: Service}
    - {kind: Endpoints}
    - {group: discovery.k8s.io, kind: EndpointSlice}
    - {kind: ConfigMap}
    - {kind: Secret}
