{{- /* A switch such as teardownHelm renders policies/teardown-helm.yaml, which `make manifests` copies from config/policies. */}}
{{- $chosen := list }}
{{- range $switch, $values := .Values.policies }}
  {{- if $values.enabled }}
    {{- $text := $.Files.Get (printf "policies/%s.yaml" (kebabcase $switch)) }}
    {{- if eq $switch "operatorLib" }}
      {{- range $values.owners }}
        {{- $named := $text | replace "cache.example.com" .group | replace "memcacheds" .resource | replace "Memcached" .kind }}
        {{- $chosen = append $chosen (dict "text" $named "spec" $values.spec) }}
      {{- end }}
    {{- else }}
      {{- $chosen = append $chosen (dict "text" $text "spec" $values.spec) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $roleKey := "policies.belay.dev/cluster-role" }}
{{- $policies := list }}
{{- $roles := dict }}
{{- range $choice := $chosen }}
  {{- $objects := list }}
  {{- range splitList "\n---\n" $choice.text }}
    {{- $objects = append $objects (fromYaml .) }}
  {{- end }}
  {{- range $object := $objects }}
    {{- if eq $object.kind "ClusterRole" }}
      {{- $_ := set $roles $object.metadata.name $object.rules }}
    {{- else if hasPrefix "ValidatingAdmissionPolicy" $object.kind }}
      {{- /* These do nothing while their ProtectionPolicy is in Audit mode, and take none of its fields. */}}
      {{- if ne (dig "mode" "" ($choice.spec | default dict)) "Audit" }}
        {{- $policies = append $policies $object }}
      {{- end }}
    {{- else }}
      {{- if eq (first $objects).kind "ClusterRole" }}
        {{- $_ := set $object.metadata "annotations" (dict $roleKey (first $objects).metadata.name) }}
      {{- end }}
      {{- range $field, $value := $choice.spec }}
        {{- if eq $field "children" }}
          {{- $value = include "belay.narrowed" (list $object.spec.children $value) | fromJson }}
        {{- end }}
        {{- $_ := set $object.spec $field $value }}
      {{- end }}
      {{- $policies = append $policies $object }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* An override must not drop the selector by which a namespace opts in, so the terms of both apply. */}}
{{- define "belay.narrowed" }}
  {{- $children := deepCopy (first .) }}
  {{- with (last .).namespaceSelector }}
    {{- $shipped := $children.namespaceSelector | default dict }}
    {{- $selector := merge (deepCopy $shipped) . }}
    {{- with concat ($shipped.matchExpressions | default list) (.matchExpressions | default list) }}
      {{- $_ := set $selector "matchExpressions" . }}
    {{- end }}
    {{- $_ := set $children "namespaceSelector" $selector }}
  {{- end }}
  {{- toJson $children }}
{{- end }}

{{- range .Values.extraPolicies }}
  {{- /* Policies of different kinds may share a name, and then share the role. */}}
  {{- $name := printf "belay-extra-policy-%s" .metadata.name }}
  {{- $policies = append $policies (merge (deepCopy .) (dict "metadata" (dict "annotations" (dict $roleKey $name)))) }}
  {{- with (include "belay.rights" (dict "policy" . "plurals" $.Values.rbac.plurals) | fromJson).rules }}
    {{- $_ := set $roles $name (concat (get $roles $name | default list) .) }}
  {{- end }}
{{- end }}

{{- range $policies }}
---
apiVersion: {{ .apiVersion | default "belay.dev/v1alpha1" }}
kind: {{ .kind }}
metadata:
  name: {{ .metadata.name | quote }}
  labels: {{- merge (include "belay.labels" $ | fromYaml) (.metadata.labels | default dict) | toYaml | nindent 4 }}
  annotations: {{- merge dict (.metadata.annotations | default dict) (include "belay.policyAnnotations" $ | fromYaml) | toYaml | nindent 4 }}
spec: {{- .spec | default dict | toYaml | nindent 2 }}
{{- end }}

{{- /*
Belay needs a policy's rights to take its stamps off, and keeps them by itself only under rbac.retain.
So the role of a policy that has just been switched off stays until an upgrade finds that policy gone.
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
