# docs/kubernetes.md explains the parts. Kafka and ClickHouse are not among them.

# Build them from deploy/Dockerfile, and push them where the cluster can pull.
image: ""
agentImage: ""
imagePullSecrets: []

# Settings are gpucast's flags, less their dashes. Every part gets these: brokers, cluster and the kafka-* ones.
common:
  brokers: []
  cluster: default
# Every part but the agent gets these too, such as clickhouse, partition-label or max-cut.
settings: {}

# A Secret of yours whose keys every part finds as files in /etc/gpucast/credentials, for kafka-password-file and the like.
credentials: ""
# A Secret with pseudonym-key, admin-token and advice-token. Without one the chart makes its own, and keeps it.
# Give one if the chart is rendered with no access to the cluster, as by Argo CD: a new key would split every user's history.
keys: ""

# For the collector's spool, the adapter's audit trail and the digest's outbox.
storage:
  size: 2Gi
  className: ""

# Each part's "pod" holds more fields for its pods' spec.
agent:
  enabled: true
  settings: {}
  # On each node.
  spoolPath: /var/lib/gpucast-agent
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  pod:
    # Add runtimeClassName: nvidia, unless that is the nodes' default runtime.
    nodeSelector: {nvidia.com/gpu.present: "true"}
    tolerations: [{key: nvidia.com/gpu, operator: Exists}]
    # The GPU Operator changes this label to stop the driver's clients for an upgrade or a MIG change.
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: nvidia.com/gpu.deploy.client, operator: DoesNotExist}]
            - matchExpressions: [{key: nvidia.com/gpu.deploy.client, operator: In, values: ["true"]}]

collector:
  enabled: true
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  pod: {}

# Samples from dcgm-exporter, in place of the agent's.
dcgm:
  # Such as dns+http://dcgm-exporters.gpu-operator.svc:9400, for a headless Service.
  exporters: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  pod: {}

server:
  replicas: 1
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  pod: {}

# A CronJob that sends the digest. Give smtp and its like, or webhook-file, in settings.
digest:
  # Such as "0 7 * * 1", for Monday mornings.
  schedule: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  pod: {}

# The scheduler extender. kube-scheduler must be told of it, as in scheduler.yaml.
adapter:
  enabled: false
  # Their pods are held to the advised nodes. All others only prefer them.
  applyNamespaces: []
  # Also cut the GPU memory of those namespaces' new pods.
  webhook: false
  # A fixed address for its Service, since a control plane seldom has the cluster's DNS.
  clusterIP: ""
  # Keeps the extender and the webhook to kube-system and the control plane's addresses, as found at each install or upgrade.
  networkPolicy:
    enabled: true
    # Further callers, as a NetworkPolicy spells them, such as {ipBlock: {cidr: 10.0.0.0/28}}.
    from: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  pod: {}
