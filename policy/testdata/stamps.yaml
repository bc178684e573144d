name: child
namespace: shop
labels:
  belay.dev/managed: "true"
  owner.belay.dev/0b5f6c1e-7d2a-4c39-9e41-5a8d3f2b6c70: "true"
annotations:
  belay.dev/owner: Widget.example.com/shop/a
  belay.dev/bindings: '{"v":1,"for":{"kind":"Secret","namespace":"shop","name":"child"},"claims":[{"policies":["p0"],"owner":"Widget.example.com/shop/a","uid":"0b5f6c1e-7d2a-4c39-9e41-5a8d3f2b6c70","state":"bound"}]}'
finalizers: [belay.dev/child]
