name: a
namespace: shop
uid: 0b5f6c1e-7d2a-4c39-9e41-5a8d3f2b6c70
deletionTimestamp: "2026-03-01T12:00:00Z"
annotations:
  belay.dev/orphaning: 0b5f6c1e-7d2a-4c39-9e41-5a8d3f2b6c70
finalizers: [belay.dev/cascade]
