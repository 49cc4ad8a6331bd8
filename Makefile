export CGO_ENABLED := 0
export ECAD_TOOLS ?= /var/tmp/ecad-tools-$(shell id -u)

.PHONY: test lint

test:
	scripts/install-tools postgres mysql-8.4 mariadb kcat
	go test -timeout 12m ./...

lint:
	scripts/install-tools golangci-lint
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	$(ECAD_TOOLS)/golangci-lint/bin/golangci-lint run
