{{- /* Each switch renders a file of policies/, which `make manifests` copies from config/policies. */}}
{{- $chosen := list }}
{{- range $switch, $file := dict "flux" "flux" "kubeflow" "kubeflow" "kyverno" "kyverno" "metacontroller" "metacontroller" "reflector" "reflector" "teardownCredentials" "teardown-credentials" "teardownOperator" "teardown-operator" }}
  {{- $values := get $.Values.policies $switch }}
  {{- if $values.enabled }}
    {{- $chosen = append $chosen (dict "text" ($.Files.Get (printf "policies/%s.yaml" $file)) "spec" $values.spec) }}
  {{- end }}
{{- end }}
{{- with .Values.policies.operatorLib }}
  {{- if .enabled }}
    {{- $spec := .spec }}
    {{- range .owners }}
      {{- $text := $.Files.Get "policies/operator-lib.yaml" | replace "cache.example.com" .group | replace "memcacheds" .resource | replace "Memcached" .kind }}
      {{- $chosen = append $chosen (dict "text" $text "spec" $spec) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $roleKey := "policies.belay.dev/cluster-role" }}
{{- $roles := dict }}
{{- range $choice := $chosen }}
  {{- $objects := list }}
  {{- range splitList "\n---\n" $choice.text }}
    {{- $objects = append $objects (fromYaml .) }}
  {{- end }}
  {{- $role := last $objects }}
  {{- $_ := set $roles $role.metadata.name $role.rules }}
  {{- range $policy := initial $objects }}
    {{- range $field, $value := $choice.spec }}
      {{- if eq $field "children" }}
        {{- $value = merge $policy.spec.children $value }}
      {{- end }}
      {{- $_ := set $policy.spec $field $value }}
    {{- end }}
---
apiVersion: {{ $policy.apiVersion }}
kind: {{ $policy.kind }}
metadata:
  name: {{ $policy.metadata.name }}
  labels: {{- include "belay.labels" $ | nindent 4 }}
  annotations:
    {{ $roleKey }}: {{ $role.metadata.name }}
spec: {{- toYaml $policy.spec | nindent 2 }}
  {{- end }}
{{- end }}

{{- /*
Belay needs a policy's rights to take its stamps off, so the role of a policy that has just been
switched off stays until an upgrade finds that policy gone.
*/}}
{{- if and .Release.IsUpgrade (.Capabilities.APIVersions.Has "belay.dev/v1alpha1") }}
  {{- range (lookup "belay.dev/v1alpha1" "OwnershipPolicy" "" "").items }}
    {{- $name := dig "metadata" "annotations" $roleKey "" . }}
    {{- if and $name (not (hasKey $roles $name)) }}
      {{- with lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" $name }}
        {{- $_ := set $roles $name .rules }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range $name, $rules := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "belay.labels" $ | nindent 4 }}
    belay.dev/aggregate-to-belay: "true"
rules: {{- toYaml $rules | nindent 2 }}
{{- end }}
