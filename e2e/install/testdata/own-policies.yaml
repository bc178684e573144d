extraPolicies:
  - kind: OwnershipPolicy
    metadata: {name: own}
    spec:
      children: {kinds: [{group: networking.k8s.io, kind: NetworkPolicy}, {group: rbac.authorization.k8s.io, kind: RoleBinding}]}
      owner: {group: example.com, kind: Gadget}
  - kind: TeardownPolicy
    metadata: {name: own}
    spec:
      namespaceSelector: {matchLabels: {example.com/own: "true"}}
      hold: [{group: "", kind: Service}]
  - kind: ProtectionPolicy
    metadata: {name: own}
    spec:
      objects: [{group: "", kind: Service, selector: {matchLabels: {example.com/own: "true"}}}]
