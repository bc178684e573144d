apiVersion: apps/v1
kind: Deployment
metadata:
  name: belay
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: {{ .Values.strategy.type }}
    {{- if eq .Values.strategy.type "RollingUpdate" }}
    rollingUpdate: {{- include "belay.rollingUpdate" . | nindent 6 }}
    {{- end }}
  selector:
    matchLabels: {{- include "belay.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "belay.podLabels" (dict "root" . "component" "service") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: belay
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 35 }}
      {{- include "belay.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with include "belay.affinity" . }}
      affinity: {{- . | nindent 8 }}
      {{- end }}
      containers:
        - {{ include "belay.container" . | indent 10 | trim }}
          args:
            - serve
            - --webhook-service=belay
            - --webhook-bind-address=:{{ .Values.webhook.port }}
            - --health-bind-address=:{{ .Values.health.port }}
            - --metrics-bind-address={{ if .Values.metrics.enabled }}:{{ .Values.metrics.port }}{{ else }}0{{ end }}
            - --cert-dir=/etc/belay/tls
            - --certificate=belay
            {{- with .Values.webhook.client }}
            {{- if .caConfigMap }}
            - --client-ca-file=/etc/belay/client/ca.crt
            {{- end }}
            {{- if .name }}
            - {{ printf "--client-name=%s" .name | quote }}
            {{- end }}
            {{- end }}
            {{- range $key, $value := .Values.webhook.labels }}
            - {{ printf "--webhook-label=%s=%s" $key $value | quote }}
            {{- end }}
            {{- range $key, $value := .Values.webhook.annotations }}
            - {{ printf "--webhook-annotation=%s=%s" $key $value | quote }}
            {{- end }}
            {{- if include "belay.onlyRendered" . }}
            - --webhook-owner-role=belay
            {{- end }}
            {{- range .Values.controllerManagerUsers }}
            - {{ printf "--controller-manager-user=%s" . | quote }}
            {{- end }}
            {{- /* The report watches every kind. */}}
            - --stuck-after={{ if .Values.rbac.readAll }}{{ .Values.stuckAfter | default "10m" }}{{ else }}0s{{ end }}
            - --leader-elect=true
            - --concurrency={{ .Values.concurrency }}
            - --drain={{ .Values.drainSeconds }}s
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- with include "belay.goMemLimit" . }}
            - {name: GOMEMLIMIT, value: {{ quote . }}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
            - {name: health, containerPort: {{ .Values.health.port }}}
            {{- if .Values.metrics.enabled }}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: tls, mountPath: /etc/belay/tls, readOnly: true}
            {{- if .Values.webhook.client.caConfigMap }}
            - {name: client-ca, mountPath: /etc/belay/client, readOnly: true}
            {{- end }}
      volumes:
        # Optional, so that a Pod with no certificate yet starts and logs why it has none.
        - name: tls
          secret: {secretName: belay-tls, optional: true}
        {{- with .Values.webhook.client }}
        {{- if .caConfigMap }}
        - name: client-ca
          configMap:
            name: {{ .caConfigMap | quote }}
            items: [{key: {{ .caKey | quote }}, path: ca.crt}]
        {{- end }}
        {{- end }}
