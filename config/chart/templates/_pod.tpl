{{- define "belay.labels" -}}
app.kubernetes.io/name: belay
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Values.image.tag | default .Chart.AppVersion | toString | trunc 63 | trimAll "-_." | quote }}
{{- end }}

{{/* The component keeps the uninstall hook's Pod out of the Services. */}}
{{- define "belay.selector" -}}
app.kubernetes.io/name: belay
app.kubernetes.io/component: service
{{- end }}

{{- define "belay.podLabels" -}}
{{- $own := include "belay.labels" .root | fromYaml -}}
{{- merge (dict "app.kubernetes.io/component" .component) $own .root.Values.podLabels | toYaml -}}
{{- end }}

{{/* What the service's Pods and the hook's have in common. */}}
{{- define "belay.pod" -}}
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "belay.container" -}}
name: belay
{{- with .Values.image }}
{{- if .digest }}
image: {{ printf "%s@%s" .repository .digest | quote }}
{{- else }}
image: {{ printf "%s:%v" .repository (.tag | default $.Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
resources: {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* belay.goMemLimit is nine tenths of the memory limit, in bytes. The rest is for what Go's collector doesn't count. */}}
{{- define "belay.goMemLimit" -}}
{{- $own := false }}
{{- range .Values.extraEnv }}
  {{- $own = or $own (eq .name "GOMEMLIMIT") }}
{{- end }}
{{- $limit := ((.Values.resources).limits).memory | default "" | toString }}
{{- $unit := regexFind "[A-Za-z]+$" $limit }}
{{- $bytes := get (dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776) $unit }}
{{- if and $limit $bytes (not $own) }}
  {{- mulf (trimSuffix $unit $limit | float64) $bytes 0.9 | int64 }}
{{- end }}
{{- end }}
