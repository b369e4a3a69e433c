version: "2"
run:
  build-tags: [integration]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, exhaustive, forbidigo, gocritic, misspell, nilerr, noctx, nolintlint, revive, unconvert, unparam]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocritic:
      enabled-checks: [initClause, ruleguard]
      settings:
        ruleguard: {rules: "${config-path}/tests/lint/rules.go", failOn: all}
    nolintlint:
      require-explanation: true
    forbidigo:
      forbid:
        - {pattern: '^(fmt\.(Print|Scan).*|print|println)$', msg: "write to the session's streams; operators do no I/O at all"}
        - {pattern: '^time\.(Now|Since|Until|Sleep|After.*|New.*|Tick|Local|LoadLocation)$', msg: "operators have no wall clock"}
    # The import rules of docs/architecture.md. Tests are free of them.
    depguard:
      rules:
        app:
          files: ["$all", "!**/{cmd,tests}/**", "!**/internal/app/**", "!$test"]
          deny:
            - {pkg: gpucast/internal/app, desc: only cmd and tests import the application layer}
        schemas:
          files: ["**/schemas/*.go", "**/schemas/{public,migrations}/*.go", "!$test"]
          deny:
            - {pkg: gpucast, desc: schemas import nothing of ours}
        streams:
          files: ["**/streams/*.go", "**/streams/**/*.go", "!$test"]
          deny:
            - &no-operators {pkg: gpucast/operators, desc: only internal/app joins operators to the rest}
            - &no-agents {pkg: gpucast/agents, desc: parts meet only through records}
            - &no-sinks {pkg: gpucast/sinks, desc: parts meet only through records}
        agents:
          files: ["**/agents/**/*.go", "!$test"]
          deny:
            - &no-streams {pkg: gpucast/streams, desc: parts meet only through records}
            - *no-operators
            - *no-sinks
        sinks:
          files: ["**/sinks/**/*.go", "!$test"]
          deny: [*no-streams, *no-operators, *no-agents]
        leaves:
          files: ["${config-path}/internal/**/*.go", "!**/internal/{app,testkit}/**", "!$test"]
          deny: [*no-streams, *no-operators, *no-agents, *no-sinks]
        # Operators and the leaves that they use are pure: no clock, I/O, goroutines or randomness.
        operators:
          files: ["**/operators/**/*.go", "**/internal/{cards,conformal,fingerprint,knobs,transformer,units,workload}/*.go", "!$test"]
          list-mode: strict
          allow:
            - bytes$
            - cmp$
            - container/
            - errors$
            - hash/
            - iter$
            - maps$
            - math/bits$
            - math/cmplx$
            - regexp$
            - sort$
            - time$
            - unicode
            - unique$
            - gonum.org/v1/gonum/
            - mvdan.cc/sh/v3/syntax$
            - crypto/sha256$
            - encoding/binary$
            - fmt$
            - math$
            - slices$
            - strconv$
            - strings$
            - github.com/dustin/go-humanize$
            - github.com/google/btree$
            - google.golang.org/protobuf/
            - gpucast/internal/cards$
            - gpucast/internal/conformal$
            - gpucast/internal/fingerprint$
            - gpucast/internal/knobs$
            - gpucast/internal/transformer$
            - gpucast/internal/units$
            - gpucast/internal/workload$
            - path$
            - gpucast/operators/demand/internal/
            - gpucast/operators/placement/internal/
            - gpucast/operators/sizing/internal/
            - gpucast/operators/waits/internal/
            - gpucast/schemas
            - gpucast/streams$
  exclusions:
    rules:
      - {linters: [forbidigo], text: wall clock, path-except: ^operators/}
      - {linters: [forbidigo], text: wall clock, path: _test\.go$}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
