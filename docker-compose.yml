# A trial of the whole pipeline on one machine: docker compose up --build
# Nothing asks for a password, so every port is on loopback only.
name: gpucast

x-gpucast: &gpucast
  build:
    context: .
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: OUTSIDE://:9092,CONTROLLER://:9093,INSIDE://:9094
      KAFKA_ADVERTISED_LISTENERS: OUTSIDE://127.0.0.1:9092,INSIDE://kafka:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9094"]
      interval: 10s
      timeout: 20s
      start_period: 60s

  clickhouse:
    image: clickhouse/clickhouse-server:26.7.2
    restart: unless-stopped
    environment:
      # Lets the default user in from the other containers.
      CLICKHOUSE_SKIP_USER_SETUP: "1"
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:8123:8123"]
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./deploy/grafana/clickhouse-user.xml:/etc/clickhouse-server/users.d/grafana.xml:ro
    ulimits:
      nofile: 262144
    healthcheck:
      test: [CMD, clickhouse-client, --query, SELECT 1]
      interval: 5s
      start_period: 60s

  gpucast:
    <<: *gpucast
    command: [serve]
    environment:
      GPUCAST_BROKERS: kafka:9094
      GPUCAST_CLICKHOUSE: clickhouse:9000
      GPUCAST_METRICS_LISTEN: :9464
      GPUCAST_LISTEN: :8080
      GPUCAST_WEB_NO_AUTH: "true"
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9464:9464"]
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_started}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9464/readyz"]
      interval: 5s
      start_period: 60s

  fleet:
    <<: *gpucast
    command: [fleet, --nodes, "16", --history, 3w]
    environment:
      GPUCAST_BROKERS: kafka:9094
    depends_on:
      kafka: {condition: service_healthy}

  grafana:
    image: grafana/grafana:12.3.0
    restart: unless-stopped
    environment:
      # Fetched from grafana.com at the first start.
      GF_PLUGINS_PREINSTALL_SYNC: grafana-clickhouse-datasource@4.14.0
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/capacity.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/datasource.yaml:/etc/grafana/provisioning/datasources/gpucast.yaml:ro
      - ./deploy/grafana/provider.yaml:/etc/grafana/provisioning/dashboards/gpucast.yaml:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on:
      clickhouse: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      start_period: 120s

  # This machine's own GPUs, with NVIDIA's container toolkit: docker compose --profile gpu up --build
  agent:
    profiles: [gpu]
    build:
      context: .
      dockerfile: deploy/Dockerfile
      target: agent
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    # The host's processes, name and users.
    pid: host
    uts: host
    volumes: ["agent:/var/lib/gpucast", "/etc/passwd:/etc/passwd:ro"]
    command: [--scheduler, none, --real-names]
    environment:
      GPUCAST_BROKERS: kafka:9094
      GPUCAST_SPOOL: /var/lib/gpucast
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [utility]}]
    depends_on:
      kafka: {condition: service_healthy}

volumes:
  agent:
  kafka:
  clickhouse:
  grafana:
