<!-- For ClickHouse's users.d. Grafana sends any SQL that a viewer gives it, so its user can only read gpucast's database.
     Outside a trial, give it a password and narrow its networks. -->
<clickhouse>
  <profiles>
    <grafana>
      <!-- Not 1, since the plugin sets max_execution_time on each query. -->
      <readonly>2</readonly>
      <max_execution_time>60</max_execution_time>
    </grafana>
  </profiles>
  <users>
    <grafana>
      <password/>
      <networks><ip>::/0</ip></networks>
      <profile>grafana</profile>
      <grants><query>GRANT SELECT ON gpucast.*</query></grants>
    </grafana>
  </users>
</clickhouse>
