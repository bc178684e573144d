{{- $policies := include "belay.policyResources" . | fromJsonArray -}}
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
    resources: [{{ join ", " $policies }}]
    verbs: [get, list, watch, patch]
  - apiGroups: [belay.dev]
    resources: [ownershippolicies]
    verbs: [update]
  - apiGroups: [belay.dev]
    resources: [{{ join "/status, " $policies }}/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, patch]
  # A hold is ended through the status where admission refuses a plain update.
  - apiGroups: [""]
    resources: [namespaces/status]
    verbs: [patch]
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
  {{- end }}
  # The guard asks whether a user may delete what their write would have deleted.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [belay]
    verbs: [get]
  {{- if .Values.rbac.retain }}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [belay-retained]
    verbs: [get, update]
---
# Belay fills in the rules: of the rights that it has, those that it needs to take its stamps off. So a
# policy's role may be deleted before the policy. Kubernetes lets nobody write a right that they lack.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-retained
  labels:
    {{- include "belay.labels" . | nindent 4 }}
    belay.dev/aggregate-to-belay: "true"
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
    verbs: [get, create, patch]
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
