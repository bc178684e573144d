{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: belay
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
spec:
  # The uninstall hook's Pod needs the API server too.
  podSelector:
    matchLabels: {app.kubernetes.io/name: belay}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ .Values.webhook.port }}, protocol: TCP}]
      {{- with .Values.networkPolicy.webhookCallers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if .Values.metrics.enabled }}
    - ports: [{port: {{ .Values.metrics.port }}, protocol: TCP}]
      {{- with .Values.networkPolicy.scrapers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  egress:
    - ports:
        {{- range .Values.networkPolicy.apiServerPorts }}
        - {port: {{ . }}, protocol: TCP}
        {{- end }}
      {{- with .Values.networkPolicy.apiServer }}
      to: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
