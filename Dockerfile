FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /vtmq ./cmd/vtmq && mkdir -m 0700 /data

FROM scratch
# The authorities that https pushes and mqtts remotes trust.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /vtmq /vtmq
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
VOLUME /data
EXPOSE 1883 8883
ENTRYPOINT ["/vtmq"]
# Mount a folder with config.yaml at /etc/vtmq. To be reached from outside the container,
# it needs a listener on 0.0.0.0, and so an auth section.
CMD ["serve", "--config", "/etc/vtmq/config.yaml", "--data", "/data"]
