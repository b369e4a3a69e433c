{{- if not .Values.keys }}
{{- $known := (lookup "v1" "Secret" .Release.Namespace (include "gpucast.name" (list . "keys"))).data | default dict }}
apiVersion: v1
kind: Secret
{{ include "gpucast.metadata" (list . "keys") }}
  annotations:
    # The history in Kafka and ClickHouse outlasts the release, and is of no use under another key.
    helm.sh/resource-policy: keep
data:
  {{- range list "pseudonym-key" "admin-token" "advice-token" }}
  {{ . }}: {{ index $known . | default (randAlphaNum 43 | b64enc) }}
  {{- end }}
{{- end }}
