#!/usr/bin/env bash
# Builds the Kafka Streams peer under .tools, unless it is current, and prints its class path.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=deploy/stack/install.sh
source "$here/../../../deploy/stack/install.sh"
cd "$here/../../.."

jars=$tools/peer-jars-$(cksum <"$here/pom.xml" | cut -d' ' -f1)
protos=(schemas/*.proto tests/bench/peer/peer.proto)
classes=$tools/peer-$(cat "${protos[@]}" "$here"/*.java "$here/pom.xml" | cksum | cut -d' ' -f1)
mkdir -p "$tools"

if [ ! -d "$jars" ]; then
  need mvn maven
  echo "Fetching Kafka Streams" >&2
  partial=$(mktemp -d "$tools/partial.XXXXXX")
  mvn --quiet --batch-mode --strict-checksums --file "$here/pom.xml" -Dprotoc.platform="linux-$(uname -m | sed s/aarch64/aarch_64/)" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DoutputDirectory="$partial" >&2
  chmod +x "$partial"/protoc-*.exe
  mv "$partial" "$jars"
fi

if [ ! -d "$classes" ]; then
  need javac default-jdk-headless
  echo "Compiling the peer" >&2
  partial=$(mktemp -d "$tools/partial.XXXXXX")
  "$jars"/protoc-*.exe --java_out="$partial" "${protos[@]}"
  # The compiler takes from the source path only the messages that the peer uses.
  javac -nowarn -cp "$jars/*" -sourcepath "$partial" -d "$partial" "$here"/*.java >&2
  mv "$partial" "$classes"
fi

echo "$classes:$jars/*"
