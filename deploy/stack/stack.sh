#!/usr/bin/env bash
# Runs Apache Kafka and ClickHouse on loopback, without Docker.
#
#   stack.sh up                       start both, empty
#   stack.sh down                     stop both and delete their data
#   stack.sh start kafka|clickhouse   start one with the data that it has
#   stack.sh kill kafka|clickhouse    end one as a crash would
#
# STACK_DIR holds the data and logs. STACK_KAFKA_PORT, STACK_CONTROLLER_PORT, STACK_CLICKHOUSE_PORT
# and STACK_HTTP_PORT move the ports. STACK_KAFKA_SETTINGS holds more lines for the broker's
# properties, and STACK_CLICKHOUSE_USERS more elements for ClickHouse's <users>. If STACK_OWNER is
# a process id, the services end when that process ends.
set -euo pipefail
# shellcheck source=deploy/stack/install.sh
source "$(dirname "$0")/install.sh"

dir=${STACK_DIR:-$tools/stack}
kafka_port=${STACK_KAFKA_PORT:-9092}
controller_port=${STACK_CONTROLLER_PORT:-9093}
clickhouse_port=${STACK_CLICKHOUSE_PORT:-9000}
http_port=${STACK_HTTP_PORT:-8123}

listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# running SERVICE checks the process's arguments too, since its id may have been reused.
running() {
  [ -f "$dir/$1/pid" ] && grep -qsF -- "$dir/$1/" "/proc/$(cat "$dir/$1/pid")/cmdline"
}

# launch SERVICE COMMAND... starts a process that outlives this script.
launch() {
  local service=$1
  shift
  setsid "$@" </dev/null >"$dir/$service/log" 2>&1 &
  echo $! >"$dir/$service/pid"
  if [ -n "${STACK_OWNER:-}" ]; then
    (tail --pid="$STACK_OWNER" -f /dev/null && kill_service "$service") </dev/null >/dev/null 2>&1 &
  fi
}

# await SERVICE CHECK... waits up to two minutes for the check to pass.
await() {
  local service=$1
  shift
  for _ in $(seq 1200); do
    "$@" && return
    sleep 0.1
    running "$service" || break
  done
  tail -n 20 "$dir/$service/log" >&2
  fail "$service did not start; its log is $dir/$service/log"
}

start_kafka() {
  local home=$dir/kafka
  # One core's worth of compiler and collector leaves the rest to gpucast.
  local java=(java -Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.net.preferIPv4Stack=true -cp "$kafka_jars/*")
  mkdir -p "$home"
  cat >"$home/server.properties" <<PROPERTIES
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller_port
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listeners=PLAINTEXT://127.0.0.1:$kafka_port,CONTROLLER://127.0.0.1:$controller_port
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
log.dirs=$home/data
offsets.topic.num.partitions=2
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
${STACK_KAFKA_SETTINGS:-}
PROPERTIES
  if [ ! -d "$home/data" ]; then
    "${java[@]}" kafka.tools.StorageTool format --config "$home/server.properties" --cluster-id Z3B1Y2FzdC1sb2NhbC0wMQ >"$home/log" 2>&1 ||
      fail "Kafka, which needs Java 17 or later, could not format its folder: $(tail -n 5 "$home/log")"
  fi
  launch kafka "${java[@]}" kafka.Kafka "$home/server.properties"
}

await_kafka() { await kafka grep -qs 'Kafka Server started' "$dir/kafka/log"; }

start_clickhouse() {
  local home=$dir/clickhouse
  mkdir -p "$home/users.d"
  cp "$stack_source/../grafana/clickhouse-user.xml" "$home/users.d/"
  echo "<clickhouse><users_config>$home/users.xml</users_config></clickhouse>" >"$home/config.xml"
  cat >"$home/users.xml" <<XML
<clickhouse>
  <profiles><default/></profiles>
  <users>
    <default><password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile></default>
    ${STACK_CLICKHOUSE_USERS:-}
  </users>
</clickhouse>
XML
  # The engine listens for as long as its query runs.
  launch clickhouse python3 "$stack_source/clickhouse.py" "$chdb_library" --config-file="$home/config.xml" --path="$home/data" \
    --listen_host=127.0.0.1 --tcp_port="$clickhouse_port" --http_port="$http_port" \
    --query="SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size=1 FORMAT Null"
}

await_clickhouse() { await clickhouse listening "$http_port"; }

kill_service() {
  running "$1" || return 0
  local pid
  pid=$(cat "$dir/$1/pid")
  kill -9 "$pid"
  # Its ports and locks are free only when its last thread has gone.
  while [ "$(find "/proc/$pid/task" -mindepth 1 -maxdepth 1 2>/dev/null | wc -l)" -gt 1 ] || running "$1"; do sleep 0.05; done
  # The engine is a child of that process, and follows it.
  while [ "$1" = clickhouse ] && listening "$http_port"; do sleep 0.05; done
}

down() {
  kill_service kafka
  kill_service clickhouse
  rm -rf "$dir/kafka" "$dir/clickhouse"
}

case "${1:-} ${2:-}" in
"up ")
  install_services
  down
  for port in "$kafka_port" "$controller_port" "$clickhouse_port" "$http_port"; do
    if listening "$port"; then fail "something else listens on 127.0.0.1:$port"; fi
  done
  start_clickhouse
  start_kafka
  await_clickhouse
  await_kafka
  echo "Kafka is on 127.0.0.1:$kafka_port, and ClickHouse on 127.0.0.1:$clickhouse_port (HTTP: $http_port)."
  ;;
"down ") down ;;
"start kafka" | "start clickhouse")
  running "$2" || "start_$2"
  "await_$2"
  ;;
"kill kafka" | "kill clickhouse") kill_service "$2" ;;
*)
  echo "usage: $0 up | down | start SERVICE | kill SERVICE" >&2
  exit 2
  ;;
esac
