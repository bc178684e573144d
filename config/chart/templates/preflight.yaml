{{- if and .Values.teardownPolicy.enabled (not .Values.rbac.readAll) (not (dig "waitFor" "kinds" nil .Values.teardownPolicy.spec)) }}
  {{- fail "rbac.readAll=false needs teardownPolicy.spec.waitFor.kinds: a kind that Belay can't list would hold every terminating namespace until the timeout" }}
{{- end }}
{{- if and .Values.webhook.client.name (not .Values.webhook.client.caConfigMap) }}
  {{- fail "webhook.client.name needs webhook.client.caConfigMap: without an authority, any caller is accepted" }}
{{- end }}
{{- if and .Values.metrics.serviceMonitor.enabled (not .Values.metrics.enabled) }}
  {{- fail "metrics.serviceMonitor.enabled needs metrics.enabled" }}
{{- end }}
{{- if and .Values.hostNetwork (eq (int .Values.webhook.port) 10250) }}
  {{- fail "hostNetwork can't go with webhook.port=10250, which is the kubelet's port" }}
{{- end }}

{{- /* lookup finds nothing under helm template, which must work with no cluster. */}}
{{- /* An earlier Belay stored deletes in these, and this one would never make them. */}}
{{- if .Capabilities.APIVersions.Has "belay.dev/v1alpha1/DeferredUninstall" }}
  {{- if (lookup "belay.dev/v1alpha1" "DeferredUninstall" "" "").items }}
    {{- fail "the running Belay has yet to finish a Helm uninstall, which this one can't. Upgrade once this lists none: kubectl get deferreduninstalls" }}
  {{- end }}
{{- end }}
{{- if .Values.preflight }}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
  {{- if semverCompare "<1.33.0-0" .Capabilities.KubeVersion.Version }}
    {{- fail (printf "Belay needs Kubernetes 1.33 or later, and this cluster runs %s" .Capabilities.KubeVersion.Version) }}
  {{- end }}
  {{- if not (.Capabilities.APIVersions.Has "cert-manager.io/v1") }}
    {{- fail "cert-manager is not installed: the cluster doesn't serve cert-manager.io/v1. It issues Belay's serving certificate, so install it first" }}
  {{- end }}
  {{- /* Helm never upgrades crds/, and an old schema silently drops a policy's new fields, such as one that keeps children. */}}
  {{- range $path, $_ := .Files.Glob "crds/*.yaml" }}
    {{- $wanted := $.Files.Get $path | fromYaml }}
    {{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $wanted.metadata.name }}
    {{- if $live }}
      {{- if ne (toJson $live.spec.versions) (toJson $wanted.spec.versions) }}
        {{- fail (printf "the CRD %s in the cluster is not this chart's, and Helm doesn't upgrade CRDs. First run: helm show crds CHART | kubectl apply --server-side --force-conflicts -f -" $wanted.metadata.name) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
