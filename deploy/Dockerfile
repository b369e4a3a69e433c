# From the repository's root: docker build -f deploy/Dockerfile -t gpucast .
FROM golang:1.26.8-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /gpucast ./cmd/gpucast

# Alpine brings the certificate authorities, and wget for health checks.
FROM alpine:3.22.1
COPY --from=build /gpucast /usr/local/bin/gpucast
USER 65532:65532
ENTRYPOINT ["gpucast"]
CMD ["serve"]
