apiVersion: v1
kind: ServiceAccount
metadata:
  name: belay
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay
  labels: {{- include "belay.labels" . | nindent 4 }}
rules:
  {{- if .Values.rbac.readAll }}
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch]
  {{- end }}
  - apiGroups: [belay.dev]
    resources: [ownershippolicies, teardownpolicies]
    verbs: [get, list, watch, patch]
  - apiGroups: [belay.dev]
    resources: [ownershippolicies]
    verbs: [update]
  - apiGroups: [belay.dev]
    resources: [ownershippolicies/status, teardownpolicies/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # RBAC can't confine a create to one name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch, create]
  # Where OwnerReferencesPermissionEnforcement is on, setting an object's owner takes the right to delete it.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [belay]
    verbs: [update, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  {{- if eq (dig "kind" "" .Values.certificate.issuerRef) "ClusterIssuer" }}
  - apiGroups: [cert-manager.io]
    resources: [clusterissuers]
    resourceNames: [{{ .Values.certificate.issuerRef.name | quote }}]
    verbs: [get]
  {{- end }}
  {{- if .Values.metrics.enabled }}
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
---
# What Belay may change and delete for policies. Kubernetes fills in the rules.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-aggregate
  labels: {{- include "belay.labels" . | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {belay.dev/aggregate-to-belay: "true"}
{{- with .Values.rbac.extraRules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-extra
  labels:
    {{- include "belay.labels" $ | nindent 4 }}
    belay.dev/aggregate-to-belay: "true"
rules: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range list "belay" "belay-aggregate" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ . }}
  labels: {{- include "belay.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ . }}}
subjects:
  - {kind: ServiceAccount, name: belay, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: belay
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [belay]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [cert-manager.io]
    resources: [certificates, issuers]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: belay
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: belay}
subjects:
  - {kind: ServiceAccount, name: belay, namespace: {{ .Release.Namespace | quote }}}
