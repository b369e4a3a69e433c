apiVersion: 1
datasources:
  - name: gpucast
    uid: gpucast
    type: grafana-clickhouse-datasource
    isDefault: true
    jsonData:
      host: clickhouse
      port: 9000
      protocol: native
      username: grafana
      defaultDatabase: gpucast
