{{- $name := .Release.Name }}
{{- $home := .Release.Namespace }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}, namespace: {{ $home }}}
spec:
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 5
      containers:
        - name: main
          image: {{ .Values.image }}
          args: ["-name={{ $name }}", "-kind={{ .Values.kind }}", "-watch={{ .Values.watch }}", "-takes=3s"]
          env: [{name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
          envFrom: [secretRef: {name: operator}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ $home }}}
---
apiVersion: v1
kind: Secret
metadata: {name: operator, namespace: {{ $home }}}
stringData: {finished: "yes"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}-secrets, namespace: {{ $home }}}
rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}-secrets, namespace: {{ $home }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-secrets}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $home }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $home }}-{{ $name }}}
rules: [{apiGroups: [example.com], resources: [{{ lower .Values.kind }}s], verbs: [get, list, watch, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
{{- if .Values.watch }}
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ .Values.watch }}}
{{- else }}
kind: ClusterRoleBinding
metadata: {name: {{ $home }}-{{ $name }}}
{{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $home }}-{{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $home }}}]
{{- range .Values.objects }}
---
apiVersion: example.com/v1
kind: {{ $.Values.kind }}
metadata: {name: {{ . }}, namespace: {{ $home }}}
spec: {size: small}
{{- end }}
