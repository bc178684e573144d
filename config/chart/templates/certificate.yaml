apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: belay
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
spec:
  secretName: belay-tls
  dnsNames:
    - belay.{{ .Release.Namespace }}.svc
  usages: [digital signature, server auth]
  duration: {{ .Values.certificate.duration }}
  {{- with .Values.certificate.renewBefore }}
  renewBefore: {{ . }}
  {{- end }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{- .Values.certificate.issuerRef | default (dict "kind" "Issuer" "name" "belay-ca") | toYaml | nindent 4 }}
{{- if not .Values.certificate.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: belay-selfsigned
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: belay-ca
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: belay-ca
  secretName: belay-ca
  duration: {{ .Values.certificate.caDuration }}
  # The renewed CA keeps its key, so it also vouches for the old serving certificate,
  # which replicas use until the kubelet brings the new one.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: belay-selfsigned}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: belay-ca
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
spec:
  ca: {secretName: belay-ca}
{{- end }}
