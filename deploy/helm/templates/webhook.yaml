{{- if .Values.adapter.webhook }}
{{- $service := include "gpucast.name" (list . "adapter") }}
{{- $tls := (lookup "v1" "Secret" .Release.Namespace (include "gpucast.name" (list . "webhook"))).data }}
{{- if not $tls }}
{{- $host := printf "%s.%s.svc" $service .Release.Namespace }}
{{- $made := genSelfSignedCertWithKey $service nil (list $host) 3650 (genPrivateKey "ecdsa") }}
{{- $tls = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
{{ include "gpucast.metadata" (list . "webhook") }}
type: kubernetes.io/tls
data: {{ toJson $tls }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}.{{ .Release.Namespace }}
webhooks:
  - name: gpu-memory.gpucast.internal
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: {{ $service }}, namespace: {{ quote .Release.Namespace }}, port: 8443, path: /mutate}
      caBundle: {{ index $tls "tls.crt" }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson .Values.adapter.applyNamespaces }}}
    # Pods are admitted as they are while it is down.
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: NoneOnDryRun
{{- $name := printf "%s:%s-evict" .Release.Namespace (include "gpucast.name" (list . "adapter")) }}
---
# A cut pod that fails and restarts in place is evicted, so that its controller makes one with its own request.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
{{- $offline := empty (lookup "v1" "Namespace" "" "default") }}
{{- range .Values.adapter.applyNamespaces }}
{{- /* A namespace that is yet to be made must not fail the install. */}}
{{- if or $offline (lookup "v1" "Namespace" "" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "gpucast.name" (list $ "adapter") }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
