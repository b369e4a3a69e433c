# build, demo and test need only Go. The pinned tools and services are put into .tools on first use.
BUF := .tools/linters/bin/buf
GOLANGCI_LINT := .tools/linters/bin/golangci-lint
# golangci-lint caches its findings with the paths of the checkout that it first saw them in. If that one is gone, it cannot read
# the lines that excuse them, and fails. So each checkout has a cache of its own.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache/$(firstword $(shell pwd -P | cksum))

.PHONY: linters build dist demo test test-encoder test-integration test-install test-kueue test-faults stack stack-down bench bench-stack lint vet generate reference check-generated test-race fuzz fixtures

# With the immediate binding that hardened toolchains default to, the agent would not start without NVIDIA's driver.
build:
	go build -o bin/ ./cmd/gpucast
	go build -o bin/ -ldflags=-extldflags=-Wl,-z,lazy ./cmd/gpucast-agent

DIST := dist
PLATFORMS := linux/amd64 linux/arm64

dist:
	deploy/dist.sh "$(DIST)" $(PLATFORMS)

demo:
	go run ./cmd/gpucast demo

test:
	go test ./...

test-encoder:
	deploy/encoder/check.sh

# These start a Kafka and a ClickHouse of their own, on free ports.
INTEGRATION := go test -count=1 -tags integration ./tests/integration
BENCHMARKS := go test -count=1 -tags integration ./tests/bench -timeout 0 -run '^$$' -benchtime 1x
FAULTS := 210
SEED := 1
BROKERS := 1

test-integration:
	deploy/stack/install.sh
	$(INTEGRATION) -timeout 22m

test-install:
	$(INTEGRATION) -run '^TestTheDemoWorksFromAnInstall$$' -clone

test-kueue:
	deploy/stack/install.sh
	bash -c 'source deploy/stack/install.sh && install_kueue'
	$(INTEGRATION) -run '^TestKueuesOwnController$$' -kueue

test-faults:
	deploy/stack/install.sh
	$(INTEGRATION) -timeout 0 -v -run '^TestFaults$$' -faults $(FAULTS) -seed $(SEED) -brokers $(BROKERS)

bench-stack:
	deploy/stack/install.sh
	$(BENCHMARKS) -bench 'Advice|Dashboard|Submission|Death|Compose|Agent'

stack:
	@deploy/stack/stack.sh up

stack-down:
	@deploy/stack/stack.sh down

# docs/performance.md describes these. BENCH picks some, and BENCH_FLAGS sizes them, such as -nodes 1250.
BENCH := Demo|Usage|Fleet|Storage|Run|Plateau
BENCH_FLAGS :=

bench:
	$(BENCHMARKS) -bench '^Benchmark($(BENCH))$$' $(BENCH_FLAGS)

# The packages in which goroutines meet. Their tests also fail if one is left running.
test-race:
	go test -race ./streams/kafka ./agents/publish ./agents/encoder ./sinks/internal/feed ./sinks/subscribe ./internal/results
	go test -race ./tests/pipeline -run '^TestOverlap'

FUZZ_TIME := 1m

fuzz:
	grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 2s "$$(dirname "$$file")" || exit 1; \
	done

lint: linters
	$(GOLANGCI_LINT) run
	$(BUF) lint
	for release in tests/testdata/releases/*; do $(BUF) breaking --against "$$release/schemas.binpb.gz" || exit 1; done

# See docs/upgrades.md.
fixtures: linters
	@test -n "$(RELEASE)" || { echo "name the release, as in: make fixtures RELEASE=0.1"; exit 2; }
	rm -rf "tests/testdata/releases/$(RELEASE)"
	go test -count=1 ./tests/pipeline -run '^TestEveryReleasesFormats' -write-release "$(RELEASE)"
	$(BUF) build --exclude-source-info --output "tests/testdata/releases/$(RELEASE)/schemas.binpb.gz"

vet:
	go vet -tags integration ./...

generate: linters
	$(BUF) generate
	$(MAKE) reference

# The tests fail if these pages are out of date.
reference:
	go test -count=1 ./cmd/... ./internal/testkit/reference -run '^TestTheReference' -update-reference

check-generated: linters
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(BUF) generate --output "$$fresh" && \
	for file in $$({ find schemas -name '*.pb.go'; cd "$$fresh" && find schemas -type f; } | sort -u); do \
		cmp -s "$$file" "$$fresh/$$file" || { echo "$$file is out of date: run make generate"; exit 1; }; \
	done
	go mod tidy -diff

linters:
	@bash -c 'source deploy/stack/conda.sh && conda_env "$(CURDIR)/.tools/linters" buf=1.66.0 golangci-lint=2.12.2'
