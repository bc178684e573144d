# A cluster runs one Belay, so its objects are named "belay" whatever the release is called.

image:
  # No image is published. `make push IMAGE=REPOSITORY` builds one into your registry.
  repository: localhost/belay
  # Empty means the chart's appVersion.
  tag: ""
  # If set, it is used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Every replica answers webhooks; the elected leader runs the controllers.
replicas: 2
# How many writes the leader makes at once.
concurrency: 16
# How long a replica keeps answering after SIGTERM, while the Service stops routing to it.
drainSeconds: 5
# What has been terminating for this long is reported with its cause. 0s turns that off, as does rbac.readAll=false.
stuckAfter: 10m
log:
  level: info # or debug
  format: json # or text
# The controller manager's usernames, where they are not Kubernetes' usual ones. Belay reports one that it lacks.
controllerManagerUsers: []
extraArgs: []
extraEnv: []

# GOMEMLIMIT is set to nine tenths of the memory limit, unless extraEnv sets it.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {cpu: "2", memory: 512Mi}

# Policies that protect operators, CRDs in use and labelled objects, and put namespace deletions and Helm
# uninstalls in order: see docs/guardrails.md. In Audit mode they only warn. Enforce lets Belay impersonate users.
guardrails:
  enabled: true
  mode: Audit # or Enforce

# The TeardownPolicy that protects namespaces from the start. spec takes any of that kind's fields.
teardownPolicy:
  enabled: true
  name: default
  spec:
    mode: Enforce # or Audit

# Ready-made policies, each with its ClusterRole: see docs/ready-made-policies.md. spec overrides
# an OwnershipPolicy's mode, timeout, delay, pruneLimit, cascadeLimit, orphanGrace and pendingGrace,
# and narrows its children.namespaceSelector. It overrides a TeardownPolicy's mode, timeout,
# namespaceSelector, waitFor and failurePolicy, and a ProtectionPolicy's mode, timeout,
# failurePolicy, message and override.
policies:
  metacontroller: {enabled: false, spec: {}}
  kyverno: {enabled: false, spec: {}}
  kyvernoGenerating: {enabled: false, spec: {}}
  reflector: {enabled: false, spec: {}}
  # These two delete keys and data, and only where a label on the object or its namespace asks for it.
  certManager: {enabled: false, spec: {}}
  statefulsetClaims: {enabled: false, spec: {}}
  # These hold objects in a terminating namespace, or in a `helm uninstall`.
  teardownCredentials: {enabled: false, spec: {}}
  # This one lets Belay impersonate anyone, which is as much as cluster-admin. Belay deletes a release's
  # finalized objects as the user who uninstalls it, so that RBAC and admission judge them as they would Helm's.
  teardownHelm: {enabled: false, spec: {}}
  teardownOperator: {enabled: false, spec: {}}
  # These refuse deletes.
  protectCrds: {enabled: false, spec: {}}
  protectLabelled: {enabled: false, spec: {}}
  # This keeps the disks of deleted claims for a day. spec overrides any field of the RecoveryPolicy.
  recoverVolumes: {enabled: false, spec: {}}
  # These three have RBAC objects as children, so they grant Belay escalate and bind.
  kubeflow: {enabled: false, spec: {}}
  flux: {enabled: false, spec: {}}
  operatorLib:
    enabled: false
    # One policy for each, such as {group: cache.example.com, kind: Memcached, resource: memcacheds}.
    owners: []
    spec: {}

# Your own policies, of any kind, as you would apply them. Each gets a ClusterRole with the rights that it needs.
extraPolicies: []
#  - kind: OwnershipPolicy
#    metadata: {name: dispatched-secrets}
#    spec:
#      children: {kinds: [{group: "", kind: Secret}]}
#      owner: {kind: ConfigMap, namespaceSelector: {}}

certificate:
  # Your own issuer, such as {kind: ClusterIssuer, name: corporate}. It must fill ca.crt in the Secret.
  # Empty means a CA that the chart has cert-manager make.
  issuerRef: {}
  duration: 2160h
  # Empty means after two thirds of the duration.
  renewBefore: ""
  caDuration: 87600h

webhook:
  # A private GKE cluster's control plane reaches only port 10250.
  port: 9443
  # Labels and annotations of both webhook configurations.
  labels: {}
  annotations: {}
  # Accept only the API server's client certificate.
  client:
    # A ConfigMap in Belay's namespace that holds the authority of that certificate. Empty accepts any caller.
    caConfigMap: ""
    caKey: ca.crt
    # The certificate's common name or one of its DNS names. Empty accepts any from that authority.
    name: ""
health:
  port: 8081

rbac:
  # Read every kind, as the garbage collector does. If false, Belay reads only what extraRules
  # and other aggregated ClusterRoles grant, and each TeardownPolicy needs waitFor.kinds.
  readAll: true
  # Rights for your own policies, as `belay check --rbac` prints them.
  extraRules: []
  # Resources of the kinds in extraPolicies whose plural is irregular, such as {Octopus.example.com: octopi}.
  plurals: {}
  # Let Belay keep the rights that it needs to take a policy's stamps off, after that policy's role has gone.
  retain: true

metrics:
  enabled: true
  port: 8443
  # RBAC subjects that may scrape, such as {kind: ServiceAccount, name: prometheus, namespace: monitoring}.
  readers: []
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

networkPolicy:
  enabled: false
  # Peers of each rule. An empty list means any address, on that rule's ports only.
  apiServer: []
  apiServerPorts: [443, 6443]
  webhookCallers: []
  scrapers: []

# A priority level of its own at the API server, so that Belay's reads never queue behind a request that waits for its webhook.
priorityLevel:
  enabled: true
  # Kubernetes' own levels have 245 between them. Others may borrow half of these while Belay is idle.
  shares: 20

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
strategy:
  type: RollingUpdate
  rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
# Replicas are spread over each of these node labels, where the cluster allows.
spreadOver: [kubernetes.io/hostname, topology.kubernetes.io/zone]
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# For an API server that can't reach the Pod network. The restricted Pod Security level forbids it.
# A rolling update then takes a replica down first, since two can't share a node's ports.
hostNetwork: false
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Run `belay uninstall --yes` before the release is deleted, so that no finalizer or stamp stays behind.
# A plain `helm template` leaves it out.
uninstallHook:
  enabled: true

# Refuse to install or upgrade without cert-manager, on too old a cluster, or over another version's CRDs.
preflight: true
