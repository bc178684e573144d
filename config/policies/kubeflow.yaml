# What Kubeflow's resource-dispatcher puts in a namespace goes when the dispatcher
# is removed, when the namespace opts out, or with the relation that sent it.
# The ClusterRole lets Belay escalate and bind Roles, which stamping them takes.
# See docs/ready-made-policies.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-kubeflow
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets, serviceaccounts, services]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [kubeflow.org]
    resources: [poddefaults]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    verbs: [escalate]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, roles]
    verbs: [bind]
  - apiGroups: [metacontroller.k8s.io]
    resources: [decoratorcontrollers]
    verbs: [get, list, watch, patch, update]
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: kubeflow
spec:
  children:
    kinds:
      - {group: "", kind: ConfigMap}
      - {group: "", kind: Secret}
      - {group: "", kind: ServiceAccount}
      - {group: kubeflow.org, kind: PodDefault}
      - {group: rbac.authorization.k8s.io, kind: Role}
      - {group: rbac.authorization.k8s.io, kind: RoleBinding}
    # An attachment with a mark of its own follows that alone: a second claim would keep it.
    match: |-
      !child.metadata.?annotations[?'belay.dev/owner'].hasValue()
  owner:
    group: metacontroller.k8s.io
    kind: DecoratorController
    from:
      name:
        annotation: metacontroller.k8s.io/decorator-controller
        pattern: ^(kubeflow-resource-dispatcher-controller)$
  # A decorator puts its attachments back for as long as it can be read.
  deleteChildren: AfterOwner
  childFinalizer: None
  # Without a controller reference an object is no longer an attachment.
  keepIf: |-
    !child.metadata.?ownerReferences.orValue([]).exists(ref, ref.?controller.orValue(false))
  # The opt-in label can be configured, so it is read from the decorator.
  keepWhile: |-
    owner.spec.resources.exists(rule, rule.?labelSelector.matchExpressions.orValue([]).all(e,
      e.operator != 'Exists' || e.key in namespaceObject.metadata.?labels.orValue({})))
---
# Objects whose manifest names the ConfigMap that stands for its relation.
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: kubeflow-relation-attachments
spec:
  children:
    kinds:
      - {group: "", kind: ConfigMap}
      - {group: "", kind: Secret}
      - {group: "", kind: Service}
      - {group: "", kind: ServiceAccount}
      - {group: apps, kind: Deployment}
      - {group: kubeflow.org, kind: PodDefault}
      - {group: rbac.authorization.k8s.io, kind: Role}
      - {group: rbac.authorization.k8s.io, kind: RoleBinding}
    # The dispatcher's attachments, and a CompositeController's children. Metacontroller labels
    # those only under generateSelector, so without that the manifest needs the last label here.
    match: |-
      child.metadata.?annotations[?'metacontroller.k8s.io/decorator-controller'].orValue('') ==
        'kubeflow-resource-dispatcher-controller' ||
      child.metadata.?labels[?'controller-uid'].hasValue() ||
      child.metadata.?labels[?'policies.belay.dev/kubeflow-attachment'].orValue('') == 'true'
  owner:
    kind: ConfigMap
    namespaceSelector: {}
    selector:
      matchLabels: {policies.belay.dev/kubeflow-relation: "true"}
  childFinalizer: None
  # If the ConfigMap goes before the manifests, Metacontroller makes the objects again, with no owner.
  pendingGrace: 5m
  keepWhile: |-
    !owner.?data.namespaceLabel.hasValue() ||
    owner.data.namespaceLabel in namespaceObject.metadata.?labels.orValue({})
---
# Those ConfigMaps go with the dispatcher, and so take their attachments along.
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: kubeflow-relations
spec:
  children:
    kinds:
      - {group: "", kind: ConfigMap}
    selector:
      matchLabels: {policies.belay.dev/kubeflow-relation: "true"}
  owner:
    group: metacontroller.k8s.io
    kind: DecoratorController
    from:
      name: {value: kubeflow-resource-dispatcher-controller}
  deleteChildren: AfterOwner
  childFinalizer: None
