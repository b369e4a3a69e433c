# From the repository's root:
#   docker build -f deploy/Dockerfile -t gpucast .
#   docker build -f deploy/Dockerfile -t gpucast-agent --target agent .

# The agent loads NVIDIA's library, which needs glibc and lazy binding.
FROM golang:1.26.8-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /gpucast ./cmd/gpucast
RUN go build -trimpath -ldflags=-extldflags=-Wl,-z,lazy -o /gpucast-agent ./cmd/gpucast-agent

FROM debian:bookworm-20250929-slim AS agent
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /gpucast-agent /usr/local/bin/gpucast-agent
# NVIDIA's container runtime then adds the host's own library.
ENV NVIDIA_DRIVER_CAPABILITIES=utility
ENTRYPOINT ["gpucast-agent"]

# Alpine brings the certificate authorities, and wget for health checks.
FROM alpine:3.22.1 AS gpucast
COPY --from=build /gpucast /usr/local/bin/gpucast
USER 65532:65532
ENTRYPOINT ["gpucast"]
CMD ["serve"]
