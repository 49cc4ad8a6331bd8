export CGO_ENABLED := 0
export ECAD_TOOLS ?= /var/tmp/ecad-tools-$(shell id -u)

DB ?= postgres
OLDEST_KAFKA := 0.11.0.0
# It has no OAUTHBEARER, does not tell a client its rights, and throttles by delaying its reply.
NOT_IN_OLDEST_KAFKA := TestOAuth|TestProbeAndCreationFollowACLs|TestAQuotaCostsNoAttempt

.PHONY: build demo bench dist test test-matrix test-pgbench soak lint

build:
	go build -o bin/ecad ./cmd/ecad

# DB is postgres, mysql or mariadb. EXAMPLE names a folder of examples/.
demo:
	@scripts/install-tools $(patsubst mysql,mysql-8.4,$(DB))
	@go run ./tools/demo -db $(DB) -example '$(EXAMPLE)'

test:
	scripts/install-tools postgres pgbouncer mysql-8.4 mariadb kafka kcat chromium
	go test -timeout 40m ./...

# make test, and then the packages that talk to a server on every other supported version, and on the oldest Kafka.
test-matrix: test
	scripts/install-tools postgres-15 postgres-18 mysql-8.0 mysql-9 kafka-$(OLDEST_KAFKA)
	ECAD_TEST_POSTGRES=15 ECAD_TEST_MYSQL=8.0 go test -timeout 40m ./replication/... ./sinks/sql ./e2e/copies ./e2e
	ECAD_TEST_POSTGRES=18 ECAD_TEST_MYSQL=9 go test -timeout 40m ./replication/... ./sinks/sql ./e2e/copies ./e2e
	ECAD_TEST_KAFKA_VERSION=$(OLDEST_KAFKA) go test -timeout 40m ./sinks/kafka -skip '$(NOT_IN_OLDEST_KAFKA)'
	ECAD_TEST_KAFKA_VERSION=$(OLDEST_KAFKA) go test -timeout 40m ./e2e -run 'TestActionsAreTheDifference|TestOthersClients|TestPgbench'

# pgbench writes for a minute while ecad and one of three brokers are each killed twice.
test-pgbench:
	scripts/install-tools postgres kafka
	ECAD_TEST_PGBENCH_SECONDS=60 ECAD_TEST_PGBENCH_KILLS=2 go test -count 1 -v ./e2e -run TestPgbench

SEED ?= 1
FAULTS ?= 1000

soak:
	scripts/install-tools postgres mysql-8.4 mariadb kafka
	go run ./tools/soak -seed $(SEED) -faults $(FAULTS)

lint:
	scripts/install-tools golangci-lint
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	$(ECAD_TOOLS)/golangci-lint/bin/golangci-lint run

# ONLY is a regular expression for the scenarios' names. SCALE=0.1 gives a quick look.
bench:
	scripts/install-tools postgres mysql-8.4
	go run ./tools/bench -only '$(ONLY)' -scale $(or $(SCALE),1)

dist:
	scripts/dist linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
