replicas: 1
drainSeconds: 0
certificate:
  issuerRef: {kind: ClusterIssuer, name: corporate}
webhook:
  client: {caConfigMap: api-server-ca, caKey: bundle.pem, name: kube-apiserver}
networkPolicy:
  enabled: true
  scrapers: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
metrics:
  readers: [{kind: ServiceAccount, namespace: monitoring, name: prometheus}]
  dashboard: {enabled: true}
teardownPolicy:
  spec:
    waitFor:
      kinds: [{group: example.com, kind: Widget}]
rbac:
  readAll: false
  extraRules:
    - {apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch, patch, update]}
    - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, patch, update, delete]}
