image:
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
imagePullSecrets: [{name: registry}]
certificate: {renewBefore: 240h}
metrics:
  serviceMonitor: {enabled: true, labels: {release: monitoring}}
  prometheusRule: {enabled: true, labels: {release: monitoring}}
networkPolicy:
  apiServer: [{ipBlock: {cidr: 192.0.2.0/24}}]
  webhookCallers: [{ipBlock: {cidr: 192.0.2.0/24}}]
extraArgs: [--log-level=debug]
extraEnv: [{name: GOMEMLIMIT, value: 400MiB}]
strategy: {type: Recreate}
podDisruptionBudget: {maxUnavailable: 50%}
tolerations: [{operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: system, operator: Exists}]}}
priorityClassName: system-cluster-critical
podLabels: {team: platform}
podAnnotations: {example.com/note: text}
hostNetwork: true
