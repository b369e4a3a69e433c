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
{{- end }}
