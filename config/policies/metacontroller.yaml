# A Metacontroller decorator's attachments go when their DecoratorController is
# deleted, or when the namespace that they decorate stops matching it.
# See docs/ready-made-policies.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-metacontroller
  labels:
    app.kubernetes.io/name: belay
    belay.dev/aggregate-to-belay: "true"
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets, serviceaccounts, services]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [metacontroller.k8s.io]
    resources: [decoratorcontrollers]
    verbs: [get, list, watch, patch, update]
---
apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: metacontroller
spec:
  children:
    kinds:
      - {group: "", kind: ConfigMap}
      - {group: "", kind: Secret}
      - {group: "", kind: Service}
      - {group: "", kind: ServiceAccount}
    # An attachment with a mark of its own follows that alone: a second claim would keep it.
    match: |-
      !child.metadata.?annotations[?'belay.dev/owner'].hasValue()
  owner:
    group: metacontroller.k8s.io
    kind: DecoratorController
    from:
      name: {annotation: metacontroller.k8s.io/decorator-controller}
  # A decorator puts its attachments back for as long as it can be read.
  deleteChildren: AfterOwner
  childFinalizer: None
  # Without a controller reference an object is no longer an attachment.
  keepIf: |-
    !child.metadata.?ownerReferences.orValue([]).exists(ref, ref.?controller.orValue(false))
  # Only an attachment of its own namespace is pruned, and only where no finalize
  # hook decides what opting out means. The rest applies the decorator's selectors.
  keepWhile: |-
    owner.spec.?hooks.finalize.hasValue() ||
    !child.metadata.?ownerReferences.orValue([]).exists(ref, ref.?controller.orValue(false) &&
      ref.apiVersion == 'v1' && ref.kind == 'Namespace' && ref.name == child.metadata.namespace) ||
    !owner.spec.resources.exists(rule, rule.apiVersion == 'v1' && rule.resource == 'namespaces') ||
    owner.spec.resources.exists(rule, rule.apiVersion == 'v1' && rule.resource == 'namespaces' &&
      ['Labels', 'Annotations'].all(field,
        [namespaceObject.metadata[?field.lowerAscii()].orValue({})].all(actual,
          [dyn(rule[?(field == 'Labels' ? 'labelSelector' : 'annotationSelector')].orValue({}))].all(selector,
            selector[?('match' + field)].orValue({}).all(key, key in actual && actual[key] == selector['match' + field][key]) &&
            selector.?matchExpressions.orValue([]).all(e,
              e.operator == 'Exists' ? e.key in actual :
              e.operator == 'DoesNotExist' ? !(e.key in actual) :
              e.operator == 'In' ? e.key in actual && actual[e.key] in e.values :
              e.operator == 'NotIn' ? !(e.key in actual && actual[e.key] in e.values) :
              true)))))
