FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o /out/ecad ./cmd/ecad && mkdir -m 0700 /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ecad /usr/local/bin/ecad
COPY --from=build --chown=65532:65532 /out/data /var/lib/ecad
USER 65532:65532
ENV PATH=/usr/local/bin TMPDIR=/var/lib/ecad
# Mount the config as /etc/ecad/ecad.yaml, with data_dir: /var/lib/ecad.
WORKDIR /etc/ecad
VOLUME /var/lib/ecad
EXPOSE 8417
ENTRYPOINT ["ecad"]
CMD ["run"]
