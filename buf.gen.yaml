version: v2
plugins:
  - local: .tools/protoc-gen-go
    out: .
    opt: paths=source_relative
