apiVersion: 1
providers:
  - name: gpucast
    folder: gpucast
    type: file
    options:
      path: /etc/grafana/dashboards
