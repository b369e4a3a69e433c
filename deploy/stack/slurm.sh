#!/usr/bin/env bash
# Runs a real Slurm cluster of two nodes with accounting, as root and without systemd.
#
#   slurm.sh up DIR     start it, empty; DIR/bin then has sbatch, squeue, sacct and the rest
#   slurm.sh down DIR   stop it
#
# slurmdbd listens on every address, so the cluster has a network of its own, with only loopback.
# DIR/bin/inside runs any command there. Its GPUs are device files with nothing behind them.
# SLURM_SETTINGS holds more lines for slurm.conf. If STACK_OWNER is a process id, it ends with that process.
set -euo pipefail
# shellcheck source=deploy/stack/install.sh
source "$(dirname "$0")/install.sh"
dir=$(realpath -m "${2:?usage: $0 up|down DIR}")
export SLURM_CONF=$dir/slurm.conf PATH=$PATH:/usr/sbin

configure() {
  mkdir -p "$dir"/{bin,state,n1,n2}
  head -c 128 /dev/urandom >"$dir/munge.key"
  cat >"$dir/slurmdbd.conf" <<CONF
AuthInfo=socket=$dir/munge.socket
DbdHost=localhost
SlurmUser=root
PidFile=$dir/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
CONF
  chmod 600 "$dir/munge.key" "$dir/slurmdbd.conf"
  cat >"$SLURM_CONF" <<CONF
ClusterName=lab
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$dir/munge.socket
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/%n
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass=$dir/munge.socket
AccountingStorageTRES=gres/gpu
AccountingStoreFlags=job_script,job_comment
GresTypes=gpu
NodeName=n1 NodeAddr=127.0.0.1 Port=17001 CPUs=8 RealMemory=16384 Gres=gpu:a100:2
NodeName=n2 NodeAddr=127.0.0.1 Port=17002 CPUs=8 RealMemory=16384 Gres=gpu:a100:2
PartitionName=gpu Nodes=n1,n2 Default=YES
${SLURM_SETTINGS:-}
CONF
  for minor in 0 1; do mknod "$dir/gpu$minor" c 240 $minor; done
  echo "Name=gpu Type=a100 File=$dir/gpu[0-1]" >"$dir/gres.conf"
}

# until_ready SECONDS CHECK...
until_ready() {
  local end=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    [ $SECONDS -lt $end ] || fail "Slurm did not start ($*); its logs are in $dir:"$'\n'"$(tail -n 5 "$dir"/*.log)"
    sleep 0.2
  done
}

# run is the first process of the cluster's namespaces, so the others end with it.
run() {
  ip link set lo up
  ip address add 127.0.0.2/8 dev lo # Without a second address, slurmdbd resolves no name.
  munged --foreground --force --socket="$dir/munge.socket" --key-file="$dir/munge.key" --pid-file="$dir/munge.pid" \
    --seed-file="$dir/munge.seed" >"$dir/munge.log" 2>&1 &
  local database=(--no-defaults --datadir="$dir/db" --user=root --innodb-log-file-size=8M --innodb-flush-log-at-trx-commit=0)
  mariadb-install-db "${database[@]}" --skip-test-db >"$dir/db.log" 2>&1
  mariadbd "${database[@]}" --socket="$dir/db.socket" --bind-address=127.0.0.1 --skip-grant-tables >>"$dir/db.log" 2>&1 &
  until_ready 90 mariadb-admin --no-defaults --socket="$dir/db.socket" ping
  slurmdbd -D >"$dir/slurmdbd.log" 2>&1 &
  until_ready 90 sacctmgr list cluster
  slurmctld -D >"$dir/slurmctld.log" 2>&1 &
  for node in n1 n2; do slurmd -D -N $node >"$dir/$node.log" 2>&1 & done
  until_ready 90 sh -c '[ "$(sinfo -h -t idle -o %D)" = 2 ]'
  touch "$dir/ready"
  wait
}

running() { [ -f "$dir/pid" ] && grep -qsF -- "$dir" "/proc/$(cat "$dir/pid")/cmdline"; }

down() { if running; then kill -9 "$(cat "$dir/pid")"; fi; }

case $1 in
up)
  [ "$(id -u)" -eq 0 ] || fail "Slurm needs root"
  [ ! -e "$SLURM_CONF" ] || fail "$dir has been used; give a new folder"
  install_slurm
  configure
  setsid unshare --net --pid --fork --kill-child --mount-proc "$0" run "$dir" </dev/null >"$dir/start.log" 2>&1 &
  echo $! >"$dir/pid"
  if [ -n "${STACK_OWNER:-}" ]; then
    (tail --pid="$STACK_OWNER" -f /dev/null && down) </dev/null >/dev/null 2>&1 &
  fi
  printf '#!/bin/sh\nSLURM_CONF=%q exec nsenter --net=/proc/%s/ns/net "$@"\n' "$SLURM_CONF" "$(cat "$dir/pid")" >"$dir/bin/inside"
  for command in sacct sacctmgr sbatch scancel scontrol sinfo squeue srun; do
    printf '#!/bin/sh\nexec %q %q "$@"\n' "$dir/bin/inside" "$(command -v $command)" >"$dir/bin/$command"
  done
  chmod +x "$dir"/bin/*
  until_ready 180 test -e "$dir/ready"
  ;;
run) run ;;
down) down ;;
*) fail "usage: $0 up|down DIR" ;;
esac
