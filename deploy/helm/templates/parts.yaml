{{- define "gpucast.parts" }}
server:
  args: [serve]
  keys: [pseudonym-key, admin-token, advice-token]
  ports: {web: 8080}
  settings:
    listen: ":8080"
    metrics-listen: ":9464"
    pseudonym-key-file: /etc/gpucast/keys/pseudonym-key
    web-token-file: /etc/gpucast/keys/admin-token
    # kubectl port-forward reaches the pod's loopback as root, which would be an admin with no token.
    web-no-local-logins: true
    web-advice-token-file: /etc/gpucast/keys/advice-token

{{- if .Values.agent.enabled }}
agent:
  args: []
  volume: {hostPath: {path: {{ quote .Values.agent.spoolPath }}, type: DirectoryOrCreate}}
  settings:
    require-driver: true
    scheduler: kube
    metrics-listen: ":9464"
    spool: /var/lib/gpucast
    sys: /host/sys
{{- end }}

{{- if .Values.collector.enabled }}
collector:
  args: [collect, kube]
  keys: [pseudonym-key]
  reads:
    core: [pods, nodes]
    kueue.x-k8s.io: [workloads, clusterqueues, cohorts, resourceflavors]
    scheduling.volcano.sh: [podgroups, queues]
    batch.volcano.sh: [jobs]
    ray.io: [rayjobs]
    resource.k8s.io: [resourceclaims, resourceclaimtemplates, deviceclasses, resourceslices]
  volume: claim
  settings:
    probes-listen: ":9464"
    pseudonym-key-file: /etc/gpucast/keys/pseudonym-key
    spool: /var/lib/gpucast
    no-agents: {{ not (or .Values.agent.enabled .Values.dcgm.exporters) }}
{{- end }}

{{- with .Values.dcgm.exporters }}
{{- if $.Values.agent.enabled }}{{ fail "dcgm.exporters take the agent's place: set agent.enabled to false" }}{{ end }}
dcgm:
  args: [collect, dcgm]
  reads: {core: [pods]}
  volume: {emptyDir: {}}
  settings:
    dcgm-exporters: {{ toJson . }}
    dcgm-pods: true
    probes-listen: ":9464"
    spool: /var/lib/gpucast
{{- end }}

{{- if (.Values.digest).schedule }}
digest:
  args: [digest, --send]
  keys: [admin-token]
  volume: claim
  settings:
    server: http://{{ include "gpucast.name" (list $ "server") }}:8080
    server-token-file: /etc/gpucast/keys/admin-token
    out: /var/lib/gpucast/messages
    outbox: /var/lib/gpucast/outbox
{{- end }}

{{- with .Values.adapter }}
{{- if and .webhook (not (and .enabled .applyNamespaces)) }}{{ fail "adapter.webhook needs adapter.enabled and adapter.applyNamespaces" }}{{ end }}
{{- if .enabled }}
adapter:
  args: [adapt, kube]
  {{- if .applyNamespaces }}
  volume: claim
  {{- end }}
  {{- if .webhook }}
  keys: [advice-token]
  reads: {core: [pods]}
  tls: {{ include "gpucast.name" (list $ "webhook") }}
  {{- end }}
  ports: {extender: 8888 {{- if .webhook }}, webhook: 8443{{ end }}}
  settings:
    extender-listen: ":8888"
    probes-listen: ":9464"
    {{- with .applyNamespaces }}
    apply-namespaces: {{ toJson . }}
    audit-file: /var/lib/gpucast/audit.jsonl
    {{- end }}
    {{- if .webhook }}
    server: http://{{ include "gpucast.name" (list $ "server") }}:8080
    server-token-file: /etc/gpucast/keys/advice-token
    webhook-listen: ":8443"
    webhook-tls-cert: /etc/gpucast/tls/tls.crt
    webhook-tls-key: /etc/gpucast/tls/tls.key
    {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- range $part, $own := include "gpucast.parts" . | fromYaml }}
{{- include "gpucast.part" (list $ $part $own) }}
{{- end }}
