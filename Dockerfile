ARG GO_IMAGE=golang:1.27

# Go cross-compiles, so this stage runs natively for every target platform.
FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN --mount=type=cache,target=/root/.cache/go-build \
    sh hack/build-release.sh "$TARGETARCH" "$VERSION" /out/restartd

FROM scratch
# For webhooks over HTTPS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/restartd /usr/bin/restartd
ENV PATH=/usr/bin
# No USER: containerd's socket belongs to root. No capability is needed.
ENTRYPOINT ["/usr/bin/restartd"]
CMD ["run"]
