{{- define "belay.hook" -}}
labels: {{- include "belay.labels" .root | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: {{ .weight | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- /*
The right to delete policies exists only while the hook runs. The roles that let it take stamps
off are part of the release, which Helm deletes after the hook has finished.
*/}}
{{- if .Values.uninstallHook.enabled -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: belay-uninstall
  namespace: {{ .Release.Namespace | quote }}
  {{- include "belay.hook" (dict "root" . "weight" 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-uninstall
  {{- include "belay.hook" (dict "root" . "weight" 0) | nindent 2 }}
rules:
  - apiGroups: [belay.dev]
    resources: [ownershippolicies, teardownpolicies]
    verbs: [delete]
{{- range $binding, $role := dict "belay-uninstall" "belay-uninstall" "belay-uninstall-service" "belay" "belay-uninstall-aggregate" "belay-aggregate" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $binding }}
  {{- include "belay.hook" (dict "root" $ "weight" 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: belay-uninstall, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: belay-uninstall
  namespace: {{ .Release.Namespace | quote }}
  {{- include "belay.hook" (dict "root" . "weight" 2) | nindent 2 }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "belay.podLabels" (dict "root" . "component" "uninstall") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: belay-uninstall
      restartPolicy: Never
      {{- include "belay.pod" . | nindent 6 }}
      containers:
        - {{ include "belay.container" . | indent 10 | trim }}
          args: [uninstall, --yes]
{{- end }}
