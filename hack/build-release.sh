#!/bin/sh
# Builds the static binary that the packages and the image both ship.
# Usage, from the repository's root: build-release.sh amd64|arm64|arm VERSION OUTPUT
set -eu

CGO_ENABLED=0 GOOS=linux GOARCH=$1 GOARM=7 exec go build -trimpath -buildvcs=false \
	-ldflags "-s -w -X github.com/restartd/restartd/internal/cli.version=$2" -o "$3" .
