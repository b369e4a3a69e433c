{{/* Each of these takes a list of the chart's root and a part's name, such as "server". */}}

{{- define "gpucast.selector" -}}
app.kubernetes.io/name: gpucast
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "gpucast.name" -}}
{{ (first .).Release.Name }}-{{ index . 1 }}
{{- end }}

{{- define "gpucast.metadata" -}}
metadata:
  name: {{ include "gpucast.name" . }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels: {{- include "gpucast.selector" . | nindent 4 }}
{{- end }}

{{/*
A part's workload and what that needs. The list's third item has:
  args, settings   its command, and its own settings, which the user's override
  keys             which of the keys it may read
  reads            the resources that it may list and watch, by API group
  volume           what is mounted at /var/lib/gpucast: "claim", or a volume's source
  ports            those of its Service, by name
  tls              the Secret with its certificate
*/}}
{{- define "gpucast.part" -}}
{{- $ := first . }}
{{- $part := index . 1 }}
{{- $own := index . 2 }}
{{- $values := index $.Values $part }}
{{- $name := include "gpucast.name" . }}
{{- $agent := eq $part "agent" }}
{{- $claim := eq (toString $own.volume) "claim" }}
{{- $user := ternary $values.settings $.Values.settings $agent }}
{{- $settings := mergeOverwrite (dict) $own.settings (deepCopy $.Values.common) (deepCopy $user) }}
{{- if index $settings "real-names" }}{{ $_ := unset $settings "pseudonym-key-file" }}{{ end }}
{{- if not $settings.brokers }}{{ fail "give Kafka's addresses in common.brokers" }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "gpucast.metadata" . }}
data:
  gpucast.yaml: | {{- toYaml $settings | nindent 4 }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "gpucast.metadata" . }}
automountServiceAccountToken: {{ not (empty $own.reads) }}
{{- with $own.reads }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $.Release.Namespace }}:{{ $name }}
rules:
  {{- range $group, $resources := . }}
  - {apiGroups: [{{ ternary "" $group (eq $group "core") | quote }}], resources: {{ toJson $resources }}, verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $.Release.Namespace }}:{{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $.Release.Namespace }}:{{ $name }}"}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- if $claim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "gpucast.metadata" . }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $.Values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $.Values.storage.size }}}
{{- end }}
{{- if $own.ports }}
---
apiVersion: v1
kind: Service
{{ include "gpucast.metadata" . }}
spec:
  {{- with $values.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector: {{- include "gpucast.selector" . | nindent 4 }}
  ports:
    {{- range $portName, $port := $own.ports }}
    - {name: {{ $portName }}, port: {{ $port }}}
    {{- end }}
{{- end }}
{{- $pod := include "gpucast.pod" (list $ $part $own $settings) }}
---
{{- if $values.schedule }}
apiVersion: batch/v1
kind: CronJob
{{ include "gpucast.metadata" . }}
spec:
  schedule: {{ quote $values.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template: {{- $pod | nindent 8 }}
{{- else }}
apiVersion: apps/v1
kind: {{ ternary "DaemonSet" "Deployment" $agent }}
{{ include "gpucast.metadata" . }}
spec:
  {{- if hasKey $values "replicas" }}
  replicas: {{ $values.replicas }}
  {{- else if not $agent }}
  # There must never be two.
  replicas: 1
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {{- include "gpucast.selector" . | nindent 6 }}
  template: {{- $pod | nindent 4 }}
{{- end }}
{{- end }}

{{/* A part's pod. The list is that of "gpucast.part", and then the part's settings. */}}
{{- define "gpucast.pod" -}}
{{- $ := first . }}
{{- $part := index . 1 }}
{{- $own := index . 2 }}
{{- $settings := index . 3 }}
{{- $values := index $.Values $part }}
{{- $name := include "gpucast.name" . }}
{{- $agent := eq $part "agent" }}
{{- $claim := eq (toString $own.volume) "claim" -}}
metadata:
  labels: {{- include "gpucast.selector" . | nindent 4 }}
  annotations:
    # Settings are read once, so a change to them must make new pods.
    gpucast/settings: {{ toYaml $settings | sha256sum | quote }}
spec:
  serviceAccountName: {{ $name }}
  enableServiceLinks: false
  {{- if $values.schedule }}
  restartPolicy: Never
  {{- end }}
  {{- with $.Values.imagePullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- with $values.pod }}{{ toYaml . | nindent 2 }}{{ end }}
  {{- if $agent }}
  hostPID: true
  {{- else if not $values.pod.securityContext }}
  securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
  {{- end }}
  containers:
    - name: {{ $part }}
      args: {{ append $own.args "--config=/etc/gpucast/settings/gpucast.yaml" | toJson }}
      {{- if $agent }}
      image: {{ required "give agentImage, or set agent.enabled to false" $.Values.agentImage | quote }}
      env:
        - {name: GPUCAST_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        # It sees every GPU, and holds none.
        - {name: NVIDIA_VISIBLE_DEVICES, value: all}
        - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
      # Only a privileged container is in the host's cgroup namespace, where it can tell which pod a process is in.
      securityContext: {privileged: true}
      {{- else }}
      image: {{ required "give image" $.Values.image | quote }}
      securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      {{- end }}
      resources: {{ toJson $values.resources }}
      {{- if not $values.schedule }}
      ports: [{name: metrics, containerPort: 9464}]
      livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
      {{- /* One lost GPU must not halt a rollout, nor an outage of ClickHouse take the dashboard away. */}}
      readinessProbe: {httpGet: {path: {{ ternary "/healthz" "/readyz" (has $part (list "agent" "server")) }}, port: metrics}, timeoutSeconds: 5}
      {{- end }}
      volumeMounts:
        - {name: settings, mountPath: /etc/gpucast/settings}
        {{- if $own.keys }}
        - {name: keys, mountPath: /etc/gpucast/keys}
        {{- end }}
        {{- if $.Values.credentials }}
        - {name: credentials, mountPath: /etc/gpucast/credentials}
        {{- end }}
        {{- if $own.tls }}
        - {name: tls, mountPath: /etc/gpucast/tls}
        {{- end }}
        {{- if $own.volume }}
        - {name: data, mountPath: /var/lib/gpucast}
        {{- end }}
        {{- if $agent }}
        - {name: sys, mountPath: /host/sys, readOnly: true}
        {{- end }}
  volumes:
    - {name: settings, configMap: {name: {{ $name }}}}
    {{- with $own.keys }}
    - name: keys
      secret:
        secretName: {{ $.Values.keys | default (include "gpucast.name" (list $ "keys")) | quote }}
        items:
          {{- range . }}
          - {key: {{ . }}, path: {{ . }}}
          {{- end }}
    {{- end }}
    {{- with $.Values.credentials }}
    - {name: credentials, secret: {secretName: {{ quote . }}}}
    {{- end }}
    {{- with $own.tls }}
    - {name: tls, secret: {secretName: {{ . }}}}
    {{- end }}
    {{- if $claim }}
    - {name: data, persistentVolumeClaim: {claimName: {{ $name }}}}
    {{- else if $own.volume }}
    - {{ merge (dict "name" "data") $own.volume | toJson }}
    {{- end }}
    {{- if $agent }}
    - {name: sys, hostPath: {path: /sys}}
    {{- end }}
{{- end }}
