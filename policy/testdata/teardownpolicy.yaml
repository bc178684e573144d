apiVersion: belay.dev/v1alpha1
kind: TeardownPolicy
metadata: {name: default, generation: 1}
spec:
  mode: Enforce
  namespaceSelector: {}
  hold: [{group: "", kind: Secret, selector: {matchLabels: {credentials: "true"}}}]
  waitFor:
    kinds: [{group: example.com, kind: Widget, selector: {}}]
    finalizers: ["*"]
    exceptFinalizers: [example.com/slow]
  timeout: 30m0s
  failurePolicy: Ignore
status:
  observedGeneration: 1
  conditions:
    - {type: Ready, status: "True", reason: InForce, message: "", observedGeneration: 1, lastTransitionTime: "2026-03-01T12:00:00Z"}
  heldCount: 1
  held:
    - {name: shop, since: "2026-03-01T12:00:00Z", deadline: "2026-03-01T12:30:00Z", dependents: 1, awaiting: "1 dependent left (Widget/a, finalizer example.com/backup)"}
