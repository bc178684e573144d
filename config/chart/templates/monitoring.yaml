{{- if .Values.metrics.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: belay-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "belay.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  selector: {{- include "belay.selector" . | nindent 4 }}
  # The metrics of a replica that isn't ready say why.
  publishNotReadyAddresses: true
  ports:
    - {name: metrics, port: 8443, targetPort: metrics, protocol: TCP, appProtocol: https}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-metrics-reader
  labels: {{- include "belay.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- with .Values.metrics.readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: belay-metrics-reader
  labels: {{- include "belay.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: belay-metrics-reader}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- $labels := include "belay.labels" . | fromYaml }}
{{- if .Values.metrics.serviceMonitor.enabled }}
---
# Prometheus scrapes as this account, which may do nothing else. Some Prometheus
# installations, such as OpenShift's, refuse to send their own token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: belay-scraper
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: belay-scraper
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: belay-scraper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: belay-scraper
  labels: {{- include "belay.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: belay-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: belay-scraper, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: belay
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict .Values.metrics.serviceMonitor.labels $labels | toYaml | nindent 4 }}
spec:
  # The alerts and the dashboard expect job="belay".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: belay, app.kubernetes.io/component: metrics}
  endpoints:
    - port: metrics
      scheme: https
      interval: {{ .Values.metrics.serviceMonitor.interval }}
      authorization:
        credentials: {name: belay-scraper, key: token}
      # A replica that has no certificate from cert-manager presents a self-signed one, and its metrics say why.
      tlsConfig: {insecureSkipVerify: true}
{{- end }}
{{- if .Values.metrics.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: belay
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict .Values.metrics.prometheusRule.labels $labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: belay-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict .Values.metrics.dashboard.labels $labels | toYaml | nindent 4 }}
data:
  belay.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
