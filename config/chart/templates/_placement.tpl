{{/*
belay.affinity adds the spreading of replicas to the user's affinity. It is not a topology spread
constraint, because the scheduler ignores all of those on a node that lacks the label of one.
*/}}
{{- define "belay.affinity" -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- $preferred := "preferredDuringSchedulingIgnoredDuringExecution" }}
{{- range .Values.spreadOver }}
  {{- $replicas := dict "matchLabels" (include "belay.selector" $ | fromYaml) }}
  {{- /* The replicas that a rollout is replacing must not push the new ones together. */}}
  {{- $term := dict "topologyKey" . "labelSelector" $replicas "matchLabelKeys" (list "pod-template-hash") }}
  {{- $apart := $affinity.podAntiAffinity | default dict }}
  {{- $_ := set $apart $preferred (append (get $apart $preferred | default list) (dict "weight" 100 "podAffinityTerm" $term)) }}
  {{- $_ := set $affinity "podAntiAffinity" $apart }}
{{- end }}
{{- with $affinity }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* On the host's network an old replica has to free its ports before a new one can start on its node. */}}
{{- define "belay.rollingUpdate" -}}
{{- $update := deepCopy (.Values.strategy.rollingUpdate | default dict) }}
{{- /* A percentage is rounded down, and so may come to none as well. */}}
{{- $unavailable := dig "maxUnavailable" "25%" $update | toString }}
{{- if hasSuffix "%" $unavailable }}
  {{- $unavailable = div (mul (trimSuffix "%" $unavailable) .Values.replicas) 100 }}
{{- end }}
{{- if and .Values.hostNetwork (eq (int $unavailable) 0) }}
  {{- $_ := set $update "maxUnavailable" 1 }}
{{- end }}
{{- toYaml $update }}
{{- end }}
