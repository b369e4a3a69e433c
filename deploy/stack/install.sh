#!/usr/bin/env bash
# Installs what the integration tests need, unless it is there: Apache Kafka, ClickHouse's engine, Kubernetes and some CRDs,
# Helm, promtool, submitit and Snakemake under .tools, and gcc, kcat, Chromium and Slurm from the system's packages. The other scripts here source it.
set -euo pipefail

stack_source=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
tools=$(cd "$stack_source/../.." && pwd)/.tools
chdb_version=26.7.3-stable.1
kafka_jars=$tools/kafka-$(cksum <"$stack_source/pom.xml" | cut -d' ' -f1)
chdb_library=$tools/chdb-$chdb_version/libchdb.so
kubernetes=$tools/kubernetes
# shellcheck source=deploy/stack/conda.sh
source "$stack_source/conda.sh"

fail() {
  echo "stack: $*" >&2
  exit 1
}

as_root() { if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi; }

# update_packages COMMAND reads Debian's lists, for a command that is missing.
update_packages() {
  command -v apt-get >/dev/null || fail "$1 is missing; install it and try again"
  as_root apt-get update -qq
}

# need COMMAND PACKAGE... installs Debian packages if the command is missing.
need() {
  command -v "$1" >/dev/null && return
  echo "Installing $2" >&2
  update_packages "$1"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:2}" >/dev/null
}

install_services() {
  need java default-jre-headless
  need python3 python3
  mkdir -p "$tools"

  if [ ! -d "$kafka_jars" ]; then
    need mvn maven
    echo "Fetching Apache Kafka" >&2
    partial=$(mktemp -d "$tools/partial.XXXXXX")
    mvn --quiet --batch-mode --strict-checksums --file "$stack_source/pom.xml" \
      org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DoutputDirectory="$partial" >&2
    mv "$partial" "$kafka_jars"
  fi

  if [ ! -f "$chdb_library" ]; then
    case "$(uname -sm)" in
    "Linux x86_64") platform=linux-x64-gnu ;;
    "Linux aarch64") platform=linux-arm64-gnu ;;
    *) fail "it runs only on Linux; elsewhere use docker-compose.yml" ;;
    esac
    need npm npm
    echo "Fetching ClickHouse (chDB)" >&2
    partial=$(mktemp -d "$tools/partial.XXXXXX")
    (cd "$partial" && npm pack --loglevel=error "@chdb/lib-$platform@$chdb_version" >/dev/null && tar xzf ./*.tgz package/libchdb.so)
    mv "$partial/package" "$(dirname "$chdb_library")"
    rm -r "$partial"
  fi
}

install_slurm() {
  need sbatch slurm-wlm
  need /usr/sbin/slurmdbd slurmdbd
  need mariadb-install-db mariadb-server
  need ip iproute2
  need curl curl
  install_workflows
}

# submitit and Snakemake submit the jobs of one test. They come from PyPI, with a Python that is new enough for them.
install_workflows() {
  local dir=$tools/workflows requirements=$stack_source/workflows.txt
  conda_env "$dir" python=3.12 pip
  cmp -s "$requirements" "$dir/installed.txt" && return
  echo "Fetching submitit and Snakemake" >&2
  "$dir/bin/python" -m pip install --quiet --root-user-action=ignore --requirement "$requirements" >&2
  cp "$requirements" "$dir/installed.txt"
}

# Before Debian 13, promtool is in the server's package. That is only unpacked, since installing it would start the server.
install_promtool() {
  [ ! -x "$tools/promtool" ] || return 0
  command -v promtool >/dev/null && ln -sf "$(command -v promtool)" "$tools/promtool" && return
  echo "Fetching promtool" >&2
  update_packages promtool
  local package=prometheus
  if apt-cache show promtool 2>/dev/null | grep -q .; then package=promtool; fi
  partial=$(mktemp -d)
  (cd "$partial" && apt-get download -qq "$package" 2>log && dpkg-deb --extract ./*.deb .) || fail "promtool could not be fetched: $(cat "$partial/log")"
  mv "$partial/usr/bin/promtool" "$tools/promtool"
  rm -r "$partial"
}

install_kubernetes() { conda_env "$kubernetes" kubernetes-server=1.34.3 etcd kubernetes-helm=4.2.0; }

kueue_module=sigs.k8s.io/kueue@v0.17.0

# install_crds takes each project's own definitions from its Go module.
install_crds() {
  local dir=$tools/crds module files source
  mkdir -p "$dir"
  while read -r module files; do
    [ ! -e "$dir/${module//\//_}" ] || continue
    echo "Fetching $module" >&2
    (cd / && go mod download "$module")
    source=$(go env GOMODCACHE)/$module
    # shellcheck disable=SC2086 # The files are patterns.
    (cd "$source" && install -m 644 $files "$dir")
    touch "$dir/${module//\//_}"
  done <<END
$kueue_module config/components/crd/bases/*.yaml
volcano.sh/volcano@v1.14.1 config/crd/volcano/bases/scheduling.*.yaml config/crd/volcano/bases/batch.volcano.sh_jobs.yaml
github.com/ray-project/kuberay/ray-operator@v1.6.0 config/crd/bases/ray.io_rayjobs.yaml
END
}

# It takes minutes to compile, so only `make test-kueue` asks for it.
install_kueue() { [ -x "$tools/kueue" ] || GOBIN=$tools go install "${kueue_module/@//cmd/kueue@}"; }

if [ "${BASH_SOURCE[0]}" = "$0" ]; then
  need gcc gcc libc6-dev
  need kcat kcat
  need systemd-analyze systemd
  need "${CHROMIUM:-chromium}" chromium fonts-dejavu-core
  install_services
  install_kubernetes
  install_crds
  install_promtool
  # Only root can run Slurm; for anyone else its tests are skipped.
  if [ "$(id -u)" -eq 0 ]; then install_slurm; fi
fi
