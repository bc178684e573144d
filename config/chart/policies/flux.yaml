# The cluster-scoped objects of a Flux HelmRelease go when the release is deleted
# along with its namespace and Flux can't uninstall it. The ClusterRole lets Belay
# escalate and bind ClusterRoles, which stamping them takes.
# See docs/ready-made-policies.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-flux
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [escalate, bind]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch, patch, update]
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: flux
spec:
  children:
    # No CRDs, Namespaces or storage: deleting those takes data along.
    kinds:
      - {group: admissionregistration.k8s.io, kind: MutatingWebhookConfiguration}
      - {group: admissionregistration.k8s.io, kind: ValidatingWebhookConfiguration}
      - {group: apiregistration.k8s.io, kind: APIService}
      - {group: networking.k8s.io, kind: IngressClass}
      - {group: rbac.authorization.k8s.io, kind: ClusterRole}
      - {group: rbac.authorization.k8s.io, kind: ClusterRoleBinding}
    selector:
      matchLabels: {app.kubernetes.io/managed-by: Helm}
      matchExpressions:
        # Belay can't finish a cascade that removes Belay.
        - {key: app.kubernetes.io/name, operator: NotIn, values: [belay]}
    # Helm uninstalls neither hooks nor objects that only inherited a release's labels.
    match: |-
      child.metadata.?annotations[?'meta.helm.sh/release-namespace'].hasValue() &&
      !child.metadata.?annotations[?'helm.sh/hook'].hasValue()
  owner:
    group: helm.toolkit.fluxcd.io
    kind: HelmRelease
    namespaceSelector: {}
    from:
      name: {label: helm.toolkit.fluxcd.io/name}
      namespace: {label: helm.toolkit.fluxcd.io/namespace}
  childFinalizer: None
  related:
    kind: Namespace
    name: {annotation: meta.helm.sh/release-namespace}
  # While the release's namespace lives, its workloads may still need these objects.
  # The rest are Flux's and Helm's own ways of saying "leave it".
  keepIf: |-
    (related != null && !has(related.metadata.deletionTimestamp)) ||
    (owner != null && (
      owner.spec.?suspend.orValue(false) ||
      has(owner.spec.kubeConfig) ||
      owner.spec.?uninstall.deletionPropagation.orValue('') == 'orphan')) ||
    'helm.sh/resource-policy' in child.metadata.annotations ||
    [child.metadata.annotations, child.metadata.labels].exists(keys,
      keys[?'kustomize.toolkit.fluxcd.io/prune'].orValue('').lowerAscii() == 'disabled')
