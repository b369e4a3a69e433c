{{- /* The adapter's ports ask for no credentials, so only the control plane may reach them. */}}
{{- if and .Values.adapter.enabled (dig "networkPolicy" "enabled" true .Values.adapter) }}

{{- /* The API servers and the scheduler use their machines' addresses, which no selector of pods can name. */}}
{{- $addresses := list }}
{{- range (lookup "discovery.k8s.io/v1" "EndpointSlice" "default" "kubernetes").endpoints }}
{{- $addresses = concat $addresses .addresses }}
{{- end }}
{{- range (lookup "v1" "Node" "" "").items }}
{{- if hasKey (.metadata.labels | default dict) "node-role.kubernetes.io/control-plane" }}
{{- range .status.addresses }}
{{- if eq .type "InternalIP" }}{{ $addresses = append $addresses .address }}{{ end }}
{{- end }}
{{- /* Over Calico's overlay, a machine's calls come from its end of the tunnel. */}}
{{- $tunnels := pick (.metadata.annotations | default dict) "projectcalico.org/IPv4IPIPTunnelAddr" "projectcalico.org/IPv4VXLANTunnelAddr" "projectcalico.org/IPv4WireguardInterfaceAddr" }}
{{- $addresses = concat $addresses (values $tunnels) }}
{{- end }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "gpucast.metadata" (list . "adapter") }}
spec:
  podSelector:
    matchLabels: {{- include "gpucast.selector" (list . "adapter") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8888}, {port: 8443}]
      from:
        # A managed control plane calls through Konnectivity's agents, which run here, as a second scheduler may.
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
        {{- range $addresses | uniq | sortAlpha }}
        - ipBlock: {cidr: "{{ . }}/{{ ternary 128 32 (contains ":" .) }}"}
        {{- end }}
        {{- range dig "networkPolicy" "from" list .Values.adapter }}
        - {{ toJson . }}
        {{- end }}
    # Probes and metrics.
    - ports: [{port: 9464}]
{{- end }}
