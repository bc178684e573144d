{{/* Argo CD creates a later wave after Belay is ready to admit it, and deletes it while Belay can still take its stamps off. */}}
{{- define "belay.policyAnnotations" -}}
argocd.argoproj.io/sync-wave: "1"
{{- end }}

{{/*
belay.knowsCluster is empty under a plain `helm template`. Helm's other commands and Argo CD
pass the cluster's API versions, and a cluster that can run Belay serves cert-manager's.
*/}}
{{- define "belay.knowsCluster" -}}
{{- if .Capabilities.APIVersions.Has "cert-manager.io/v1" }}true{{ end }}
{{- end }}

{{/*
belay.onlyRendered is set under a tool that knows the cluster but lets the chart look nothing up,
as Argo CD does. It deletes neither Belay's namespace nor an object that has an owner, so there
the webhook configurations have to be owned by something that it does delete.
*/}}
{{- define "belay.onlyRendered" -}}
{{- if and (include "belay.knowsCluster" .) (not (lookup "v1" "Namespace" "" "kube-system")) }}true{{ end }}
{{- end }}
