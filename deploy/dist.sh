#!/usr/bin/env bash
# Builds release archives and their checksums: dist.sh OUT OS/ARCH...
#
# gpucast is static, and names no path of this machine, unless CGO_ENABLED or GOFLAGS is set. The agent needs
# cgo, so it is only in the archive for this machine's platform, and runs where the C library is no older than here.
set -euo pipefail
if [ $# -lt 2 ]; then
  echo "usage: $0 OUT OS/ARCH..." >&2
  exit 2
fi
mkdir -p "$1"
out=$(cd "$1" && pwd)
shift
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty)}
export GOFLAGS=${GOFLAGS:--trimpath}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

archives=()
for platform in "$@"; do
  name=gpucast_${version}_${platform/\//_}
  mkdir "$work/$name"
  CGO_ENABLED=${CGO_ENABLED:-0} GOOS=${platform%/*} GOARCH=${platform#*/} go build -ldflags='-s -w' -o "$work/$name/" ./cmd/gpucast
  if [ "$platform" = "linux/$(go env GOHOSTARCH)" ] && [ "$(go env GOHOSTOS)" = linux ]; then
    CGO_ENABLED=1 go build -ldflags='-s -w -extldflags=-Wl,-z,lazy' -o "$work/$name/" ./cmd/gpucast-agent
  fi
  git ls-files -z README.md CHANGELOG.md docs 'schemas/public/*.json' sinks/web/openapi.yaml deploy/{encoder,grafana,helm,prometheus,slurm,systemd} |
    tar --null --files-from - -cf - | tar -xf - -C "$work/$name"
  tar -czf "$out/$name.tar.gz" --owner=0 --group=0 -C "$work" "$name"
  archives+=("$name.tar.gz")
  echo "$out/$name.tar.gz"
done
cd "$out"
sha256sum "${archives[@]}" >SHA256SUMS
