{{- range list "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" }}
---
# Belay writes the entries from the policies. They are left out here, so that an upgrade doesn't touch them.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}
metadata:
  name: belay
  labels: {{- merge (include "belay.labels" $ | fromYaml) ($.Values.webhook.labels | default dict) | toYaml | nindent 4 }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/belay
    {{- with $.Values.webhook.annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
