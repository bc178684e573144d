{{- if .Values.teardownPolicy.enabled -}}
apiVersion: belay.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: {{ .Values.teardownPolicy.name | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
  annotations: {{- include "belay.policyAnnotations" . | nindent 4 }}
spec: {{- toYaml .Values.teardownPolicy.spec | nindent 2 }}
{{- end }}
