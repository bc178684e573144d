{{- /* The defaults are repeated here for `helm upgrade --reuse-values`, which takes none from a newer chart. */}}
{{- $values := .Values.guardrails | default dict }}
{{- $enabled := dig "enabled" true $values }}
{{- $mode := dig "mode" "Audit" $values }}
{{- if and $enabled (eq $mode "Enforce") (not .Values.rbac.readAll) }}
  {{- fail "guardrails.mode=Enforce needs rbac.readAll: the guardrails find operators and their objects among all kinds" }}
{{- end }}

{{- if and $enabled .Values.rbac.readAll }}
{{- range splitList "\n---\n" (.Files.Get "policies/guardrails.yaml") }}
  {{- $object := fromYaml . }}
  {{- $_ := set $object.metadata "labels" (merge (include "belay.labels" $ | fromYaml) ($object.metadata.labels | default dict)) }}
  {{- $isPolicy := hasPrefix "belay.dev/" $object.apiVersion }}
  {{- if $isPolicy }}
    {{- $_ := set $object.metadata "annotations" (include "belay.policyAnnotations" $ | fromYaml) }}
    {{- $_ := set $object.spec "mode" $mode }}
  {{- end }}
  {{- /* During an upgrade the running Belay validates the new policies, and one from before the guardrails refuses the kind "*". */}}
  {{- if and (eq $mode "Audit") (dig "spec" "objects" nil $object) }}
    {{- $named := list }}
    {{- range $object.spec.objects }}
      {{- if ne .kind "*" }}
        {{- $named = append $named . }}
      {{- end }}
    {{- end }}
    {{- $_ := set $object.spec "objects" $named }}
  {{- end }}
  {{- /* The role grants a right to write and the admission policy refuses, so Audit mode has neither. */}}
  {{- if or $isPolicy (eq $mode "Enforce") }}
---
{{ toYaml $object }}
  {{- end }}
{{- end }}
{{- end }}
