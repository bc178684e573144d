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

To kubectl a hook is an object like any other, so `helm template | kubectl apply` would uninstall
Belay. A plain `helm template` therefore leaves the hook out. Where it is told about the cluster, it
can't be told from an install, and the second ConfigMap turns the Job into a dry run.
*/}}
{{- if and .Values.uninstallHook.enabled (include "belay.knowsCluster" .) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: belay-uninstall
  namespace: {{ .Release.Namespace | quote }}
  {{- include "belay.hook" (dict "root" . "weight" 0) | nindent 2 }}
data: {CONSENT: --yes}
---
# A tool that runs hooks never has this one in place during an uninstall. One that applies everything does.
apiVersion: v1
kind: ConfigMap
metadata:
  name: belay-uninstall-disarmed
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "belay.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
data: {CONSENT: --dry-run}
---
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
    resources: {{ include "belay.policyResources" . }}
    verbs: [delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [belay-guardrails-labelled, belay-protect-labelled]
    verbs: [get, delete]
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
          args: [uninstall, $(CONSENT)]
          # The later one wins.
          envFrom:
            - configMapRef: {name: belay-uninstall}
            - configMapRef: {name: belay-uninstall-disarmed, optional: true}
{{- end }}
