{{/*
belay.rights gives, as {"rules": [...]}, what Belay needs for one policy: what `belay check --rbac`
prints, and the reading that rbac.readAll=false leaves out. It takes a dict with policy and plurals.
A kind of policy that only reads needs no branch of its own.
*/}}
{{- define "belay.rights" }}
{{- $rbac := "rbac.authorization.k8s.io" }}
{{- $spec := .policy.spec | default dict }}
{{- $needs := list }}
{{- range (include "belay.kindsIn" $spec | fromJsonArray) }}
  {{- /* An entry for every kind covers those that Belay may read already. */}}
  {{- if ne .kind "*" }}
    {{- $needs = append $needs (list . "get" "list" "watch") }}
  {{- end }}
{{- end }}

{{- if eq .policy.kind "OwnershipPolicy" }}
  {{- range $spec.children.kinds }}
    {{- $needs = append $needs (list . "patch" "update" "delete") }}
    {{- /* Kubernetes takes a change to the labels of RBAC objects for a possible escalation. */}}
    {{- if eq (.group | default "") $rbac }}
      {{- if hasSuffix "Binding" .kind }}
        {{- $needs = append $needs (list (dict "group" $rbac "kind" "ClusterRole") "bind") }}
        {{- $needs = append $needs (list (dict "group" $rbac "kind" (trimSuffix "Binding" .kind)) "bind") }}
      {{- else }}
        {{- $needs = append $needs (list . "escalate") }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- /* Belay puts no finalizer on a Pod or on what grants access. */}}
  {{- with $spec.owner }}
    {{- if not (or (eq (.group | default "") $rbac) (and (not .group) (has .kind (list "Pod" "ServiceAccount")))) }}
      {{- $needs = append $needs (list . "patch" "update") }}
    {{- end }}
  {{- end }}

{{- else if eq .policy.kind "RecoveryPolicy" }}
  {{- $needs = append $needs (list (dict "kind" "PersistentVolume") "get" "list" "watch" "patch" "create") }}
  {{- $needs = append $needs (list (dict "kind" "PersistentVolumeClaim") "get" "list" "watch") }}

{{- else if and (eq .policy.kind "TeardownPolicy") (eq ($spec.scope | default "") "HelmRelease") }}
  {{- range list "Secret" "ConfigMap" }}
    {{- $needs = append $needs (list (dict "kind" .) "get" "list" "watch") }}
  {{- end }}
  {{- /* Belay deletes a release's finalized objects as the user who uninstalls it. This is as much as cluster-admin. */}}
  {{- if ne ($spec.mode | default "") "Audit" }}
    {{- range list (dict "kind" "User") (dict "kind" "Group") (dict "kind" "ServiceAccount") (dict "group" "authentication.k8s.io" "kind" "*") }}
      {{- $needs = append $needs (list . "impersonate") }}
    {{- end }}
  {{- end }}

{{- else if eq .policy.kind "TeardownPolicy" }}
  {{- /* Holding Pods holds NetworkPolicies too. */}}
  {{- range $spec.hold }}
    {{- if and (not .group) (eq .kind "Pod") }}
      {{- $needs = append $needs (list (dict "group" "networking.k8s.io" "kind" "NetworkPolicy") "get" "list" "watch") }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $rules := dict }}
{{- range $needs }}
  {{- $group := (first .).group | default "" }}
  {{- $kind := (first .).kind }}
  {{- $key := printf "%s.%s" $kind $group | trimSuffix "." }}
  {{- $resource := get ($.plurals | default dict) $key | default (include "belay.plural" $kind) }}
  {{- $verbs := concat (dig $key "verbs" list $rules) (rest .) | uniq }}
  {{- $_ := set $rules $key (dict "apiGroups" (list $group) "resources" (list $resource) "verbs" $verbs) }}
{{- end }}
{{- $sorted := list }}
{{- range $rules }}
  {{- $sorted = append $sorted . }}
{{- end }}
{{- dict "rules" $sorted | toJson }}
{{- end }}

{{/* belay.kindsIn lists, as JSON, everything in a policy's spec that names a kind. */}}
{{- define "belay.kindsIn" }}
{{- $found := list }}
{{- if and (kindIs "map" .) (hasKey . "kind") }}
  {{- $found = list (pick . "group" "kind") }}
{{- else if or (kindIs "map" .) (kindIs "slice" .) }}
  {{- range $key, $inner := . }}
    {{- if ne (toString $key) "matchLabels" }}
      {{- $found = concat $found (include "belay.kindsIn" $inner | fromJsonArray) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $found }}
{{- end }}

{{/* belay.plural guesses a kind's resource by the rules of English, as `belay check` does. */}}
{{- define "belay.plural" }}
{{- $name := lower . }}
{{- if or (eq $name "*") (hasSuffix "endpoints" $name) }}{{ $name }}
{{- else if regexMatch "(s|x|ch|sh)$" $name }}{{ $name }}es
{{- else if regexMatch "[^aeou]y$" $name }}{{ trimSuffix "y" $name }}ies
{{- else }}{{ $name }}s
{{- end }}
{{- end }}

{{/* belay.policyResources lists, as JSON, the resource of each kind of policy that the chart has a CRD for. */}}
{{- define "belay.policyResources" }}
{{- $resources := list }}
{{- range $path, $_ := .Files.Glob "crds/belay.dev_*policies.yaml" }}
  {{- $resources = append $resources (trimPrefix "crds/belay.dev_" $path | trimSuffix ".yaml") }}
{{- end }}
{{- toJson $resources }}
{{- end }}
