# For kube-scheduler's --config. The chart does not install it.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
# Or on a large cluster the advised node may not be among those that are tried.
percentageOfNodesToScore: 100
extenders:
  - urlPrefix: http://ADAPTER:8888
    filterVerb: filter
    prioritizeVerb: prioritize
    # Enough to outweigh the scheduler's own wish to spread pods.
    weight: 5
    nodeCacheCapable: true
    httpTimeout: 5s
    # Pods are still scheduled while it is down.
    ignorable: true
