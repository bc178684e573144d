{{- if .Values.priorityLevel.enabled -}}
# A request keeps its seat at the API server while a webhook reviews it. If Belay's reads for that review
# needed a seat at the same priority level, each could wait for the other until the webhook timed out.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: belay
  labels: {{- include "belay.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ .Values.priorityLevel.shares }}
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 6, queueLengthLimit: 50}
---
# Every request that Belay makes while it answers a review. Its patches and deletes of other
# objects may be reviewed themselves, so they stay at the level of every other ServiceAccount.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: belay
  labels: {{- include "belay.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: belay}
  # Ahead of Kubernetes' schemas for ServiceAccounts, that for kube-system included.
  matchingPrecedence: 850
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: belay, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - {verbs: [get, list, watch], apiGroups: ["*"], resources: ["*"], clusterScope: true, namespaces: ["*"]}
        - {verbs: [create], apiGroups: [authorization.k8s.io], resources: ["*"], clusterScope: true}
        - {verbs: [patch], apiGroups: [""], resources: [events], namespaces: [{{ .Release.Namespace | quote }}]}
      nonResourceRules:
        - {verbs: [get], nonResourceURLs: ["*"]}
---
# The deletes that Belay makes as Helm's user, who gets this group for them. At that user's
# own level they would wait for the seats of Helm's requests, which in turn wait for them.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: belay-ahead-of-helm
  labels: {{- include "belay.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 850
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: Group
          group: {name: "belay.dev:ahead-of-helm"}
      resourceRules:
        - {verbs: [delete], apiGroups: ["*"], resources: ["*"], clusterScope: true, namespaces: ["*"]}
{{- end }}
