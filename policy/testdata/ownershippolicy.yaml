apiVersion: belay.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: p0
  generation: 2
  annotations: {belay.dev/approve-prune: p0123456789ab}
  finalizers: [belay.dev/policy]
spec:
  children:
    kinds: [{group: "", kind: Secret}]
    namespaceSelector: {matchLabels: {tier: prod}}
    selector: {matchExpressions: [{key: app, operator: Exists}]}
    match: child.metadata.name != "root"
  owner:
    group: example.com
    kind: Widget
    namespaceSelector: {}
    selector: {}
    from:
      name: {annotation: example.com/parent, pattern: "^widget:(.*)$"}
      namespace: {value: shop}
  mode: Enforce
  deleteChildren: AfterFinalizers
  childFinalizer: Hold
  timeout: 1h0m0s
  pruneLimit: 0
  keepWhile: has(owner.spec)
  keepIf: related != null
  related: {group: "", kind: ConfigMap, name: {field: name}, namespace: {label: home}}
  sharedKeys: "[owner.metadata.name]"
  orphanGrace: 10m0s
status:
  observedGeneration: 2
  conditions:
    - {type: Ready, status: "True", reason: InForce, message: "", observedGeneration: 2, lastTransitionTime: "2026-03-01T12:00:00Z"}
  children: {bound: 1, pending: 2, orphaned: 3, kept: 4, copied: 5, contested: 6, unreadable: 7, prunable: 8}
  stampedKinds: [{group: "", kind: Secret}, {group: example.com, kind: Widget}]
  recentPrunes: [{time: "2026-03-01T12:01:00Z", count: 9}]
