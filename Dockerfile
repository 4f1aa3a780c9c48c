# The last stage is Berth. The stage "etcd" is the store that docker-compose.yml runs beside it.

ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=debian:bookworm-slim

FROM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /berth ./cmd/berth

# A new volume takes its owner from the directory that it is first mounted on.
FROM $BASE_IMAGE AS base
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data berth \
 && install -d -o berth -g berth -m 0700 /data /run/etcd /run/mesos

FROM base AS etcd
RUN apt-get update \
 && apt-get install -y --no-install-recommends etcd-server etcd-client openssl \
 && rm -rf /var/lib/apt/lists/*
USER 10001:10001
ENTRYPOINT ["etcd"]

# The local cluster's tasks need a shell, so this is not an empty image.
FROM base AS berth
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates tzdata \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /berth /usr/local/bin/berth
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["berth"]
