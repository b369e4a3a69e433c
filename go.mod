module gpucast

go 1.26.0

require (
	github.com/dustin/go-humanize v1.1.0
	github.com/google/btree v1.1.3
	github.com/klauspost/compress v1.20.5
	golang.org/x/text v0.44.0
	google.golang.org/protobuf v1.36.12
	mvdan.cc/sh/v3 v3.14.1
)

require github.com/rogpeppe/go-internal v1.16.0 // indirect
