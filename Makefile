export CGO_ENABLED := 0
export ECAD_TOOLS ?= /var/tmp/ecad-tools-$(shell id -u)

DB ?= postgres
OLDEST_KAFKA := 0.11.0.0
# It has no OAUTHBEARER, does not tell a client its rights, and throttles by delaying its reply.
NOT_IN_OLDEST_KAFKA := TestOAuth|TestProbeAndCreationFollowACLs|TestAQuotaCostsNoAttempt

# These are tested without the race detector. Most have no goroutines, or only drive the built binary. The store and
# e2e/copies take up to ten times as long with it, and their goroutines are raced by the simulator and by RACE_SLICE.
NOT_RACED := ^ecad/(rules|change|netdelta|txnassembler|examples|e2e|tools|internal/(authoring|config|redaction|spill|store))
NOT_RACED := $(NOT_RACED)|^ecad/internal/(avro|codec|connect|debezium|evaluator|jsonstring|plan|remedy|scratch|state|suggest|testing/doctest|urlpart|writelog)$$
NOT_RACED := $(NOT_RACED)|^ecad/replication/(internal/wkb|mysql/internal/(cell|statement))$$

# These wait for a database or a browser, and take twice as long with the detector. Only make test-race races them.
SERVER_BOUND := ^ecad/(cmd/ecad|internal/api/console|replication|replication/mysql|replication/postgres|sinks/sql)$$

# The tests of e2e that only make test-shards runs, or make test without -short. Each starts several clusters.
SHARD_STORIES := TestShardsGiveTheActionsOfOneMachine|TestAFrozenMembersShardsAreAway|TestCommandsReachShardsThatWaitForASink
SHARD_STORIES := $(SHARD_STORIES)|TestNewShardsPassOverWhatARestoredStoresOriginalApplied|TestStuckShardsHeedWhatCannotWaitForTheLog
SHARD_STORIES := $(SHARD_STORIES)|TestShardsShareARateAndHoldASinkThatTheirMemberLacks|TestTheShardsStateIsNeverTakenForEmpty
SHARD_STORIES := $(SHARD_STORIES)|TestTheReaderStopsBeforeRetentionCouldPassAShard|TestAMembersOwnVariableDiscardsNoState
SHARD_STORIES := $(SHARD_STORIES)|TestMembersThatDisagreeOnShardsDoNotJoin|TestTailReplaysTheShardsLog

# These are slices of make soak-cluster and make test-pgbench, and each needs three brokers. -short leaves them out too.
LONG_FAULT_RUNS := TestAClusterDeliversOnceThroughFaults|TestPgbench.*

# The tests of e2e that make test-race runs against a daemon with the race detector.
RACE_SLICE := TestGetLookup|TestAStuckRuleHoldsUpNoCommandAndNoStop|TestAReloadMendsAStuckRule|TestPauseNowGetsPastAStuckRule
RACE_SLICE := $(RACE_SLICE)|TestWaitingForASnapshotHoldsUpNoRule|TestReloadsUnderLoadLoseAndDoubleNothing|TestSubscriptionRoutes|TestKeptResults
RACE_SLICE := $(RACE_SLICE)|TestSQLGroupsFailAndAreRetriedWhole|TestPausedSinkQueues|TestReplayDeliversTheSameBytes|TestSecondEcadWaitsAndTakesOver
RACE_SLICE := $(RACE_SLICE)|Stuck

# These tests of raced packages run without the detector. It makes the sweeps of a great many values and the simulator's
# episodes up to ten times as slow, and other tests and episodes race the same goroutines. The last one needs inlining.
UNRACED_TESTS := ^TestEvery(Type|Character)EqualsWhatSelectReturns$$|^TestEveryKeyCrossesEveryBoundary$$
UNRACED_TESTS := $(UNRACED_TESTS)|^Test(Cluster)?Simulation$$/^seed-1$$|^TestShardSimulation$$|^TestAMemberThatDiedInARaise
UNRACED_TESTS := $(UNRACED_TESTS)|^TestEncodingAllocatesNothing$$
UNRACED_TESTS_IN := ./internal/testing/simulator ./sinks/kafka

# Compiling for the detector takes longer than most tests. Leaving out inlining saves much of that, and hides no race.
# The tag has Pebble use the zstd of a release in place of one in C, and then no C linker is needed.
RACE := -race -tags pebblegozstd -gcflags='all=-dwarf=false -l' -gcflags=std=-dwarf=false -ldflags='-w -linkmode=internal'

# The build tags of the tests that make test leaves out.
TAGS := debezium,tenants

.PHONY: build demo bench dist test test-tools test-matrix test-cluster test-debezium test-tenants test-race test-shards test-pgbench soak soak-cluster soak-shards simulate simulate-bugs lint lint-tools

build:
	go build -o bin/ecad ./cmd/ecad

# DB is postgres, mysql or mariadb. EXAMPLE names a folder of examples/.
demo:
	@scripts/install-tools $(patsubst mysql,mysql-8.4,$(DB))
	@go run ./tools/demo -db $(DB) -example '$(EXAMPLE)'

# go vet is left to make lint: go test would analyze every dependency again, for each set of build flags.
test test-race: export GOFLAGS += -vet=off

# -short leaves out repeats: more seeds, more rounds, and the same story on a similar server. test-matrix has them.
SHORT ?= -short

# Lists the packages that have tests. go test would compile the others too.
TESTED := go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...

test-tools:
	scripts/install-tools gcc postgres postgres-18 pgbouncer mysql-8.4 mariadb mariadb-dump kafka kcat chromium prometheus

test: test-tools
	go test $(SHORT) -timeout 40m $(if $(SHORT),-skip '^($(SHARD_STORIES)|$(LONG_FAULT_RUNS))$$') $$($(TESTED) | grep -E '$(NOT_RACED)|$(SERVER_BOUND)')
	go test $(SHORT) -timeout 40m -run '$(UNRACED_TESTS)' $(UNRACED_TESTS_IN)
	go test -C tools/kubecheck -gcflags='k8s.io/...=-N -l -dwarf=false' -count 1 .
	CGO_ENABLED=1 $(RACED_TESTS) $$($(TESTED) | grep -Ev '$(NOT_RACED)|$(SERVER_BOUND)')

# Many of the raced packages mostly wait for a server, so three run at a time.
RACED_TESTS = go test $(RACE) -p 3 $(SHORT) -timeout 40m -skip '$(UNRACED_TESTS)'

# All packages with goroutines, and the daemon in a slice of e2e. GORACE makes a race in the daemon leave a file, even if no test looks.
test-race: export CGO_ENABLED := 1
test-race: test-tools
	$(RACED_TESTS) $$($(TESTED) | grep -Ev '$(NOT_RACED)')
	go test $(RACE) ./rules/internal/expr -run TestGoroutines
	go build $(RACE) -o bin/race/ecad ./cmd/ecad
	rm -f bin/race/report.*
	ECAD=$(CURDIR)/bin/race/ecad GORACE='log_path=$(CURDIR)/bin/race/report atexit_sleep_ms=0' CGO_ENABLED=0 go test $(SHORT) -count 1 ./e2e -run '$(RACE_SLICE)'
	@! cat bin/race/report.* 2>/dev/null

# make test with its repeats, and then the packages that talk to a server on every other supported version, and on the oldest Kafka.
test-matrix:
	$(MAKE) test test-race SHORT=
	scripts/install-tools postgres-15 postgres-18 mysql-8.0 mysql-9 kafka-$(OLDEST_KAFKA)
	ECAD_TEST_POSTGRES=15 ECAD_TEST_MYSQL=8.0 go test -timeout 40m ./replication/... ./sinks/sql ./e2e/copies ./e2e
	ECAD_TEST_POSTGRES=18 ECAD_TEST_MYSQL=9 go test -timeout 40m ./replication/... ./sinks/sql ./e2e/copies ./e2e
	ECAD_TEST_KAFKA_VERSION=$(OLDEST_KAFKA) go test -timeout 40m ./sinks/kafka -skip '$(NOT_IN_OLDEST_KAFKA)'
	ECAD_TEST_KAFKA_VERSION=$(OLDEST_KAFKA) go test -timeout 40m ./e2e -run 'TestActionsAreTheDifference|TestOthersClients|TestPgbench'

# The end-to-end stories of shards that make test leaves out.
test-shards: test-tools
	go test -vet=off -count 1 -timeout 20m ./e2e -run '^($(SHARD_STORIES))$$'

# Every acceptance case on every database, in a cluster whose data_dir is deleted before each command: without shards, and with four.
test-cluster:
	scripts/install-tools postgres mysql-8.4 mariadb kafka
	ECAD_TEST_CLUSTER_ACCEPTANCE=1 go test -count 1 -timeout 40m ./e2e -run TestAcceptanceInACluster
	ECAD_TEST_CLUSTER_ACCEPTANCE=4 go test -count 1 -timeout 40m ./e2e -run TestAcceptanceInACluster

# Real Debezium beside ecad: their records are compared, and ecad takes over from it.
test-debezium:
	scripts/install-tools postgres mysql-8.4 kafka debezium avro
	go test -tags debezium -count 1 -timeout 20m ./e2e/debezium

# One rule mirrors a thousand tables, while tenants come and go and ecad is killed.
test-tenants:
	scripts/install-tools postgres mysql-8.4 kafka
	go test -tags tenants -count 1 -timeout 40m ./e2e/tenants

# pgbench writes for a minute while ecad and one of three brokers are each killed twice.
test-pgbench:
	scripts/install-tools postgres kafka
	ECAD_TEST_PGBENCH_SECONDS=60 ECAD_TEST_PGBENCH_KILLS=2 go test -count 1 -v ./e2e -run TestPgbench

SEED ?= 1

soak:
	scripts/install-tools postgres mysql-8.4 mariadb kafka
	go run ./tools/soak -seed $(SEED) -faults $(or $(FAULTS),1000)

soak-cluster:
	scripts/install-tools postgres-18 mysql-8.4 kafka
	go run ./tools/soak -cluster -databases postgres,mysql -seed $(SEED) -faults $(or $(FAULTS),500)

SHARDS ?= 1,4,8

# SHARDS is cluster.shards at the start, and after each raise.
soak-shards:
	scripts/install-tools postgres-18 mysql-8.4 kafka
	go run ./tools/soak -shards $(SHARDS) -databases postgres,mysql -seed $(SEED) -faults $(or $(FAULTS),300)

# LOG=true prints the script and the daemon's log.
simulate:
	GOGC=400 go test -count 1 -timeout 0 -v ./internal/testing/simulator -run 'Test.*Simulation' \
		-seed $(SEED) -faults $(or $(FAULTS),100000) -cluster-faults $(or $(CLUSTER_FAULTS),20000) \
		-shard-faults $(or $(SHARD_FAULTS),4000) -log=$(or $(LOG),false)

simulate-bugs:
	go run ./tools/plantbugs

BIOME := biome-2.4.10

lint-tools:
	scripts/install-tools golangci-lint $(BIOME)

# golangci-lint finds a cached result by a package's content, but the result names files by their full
# paths. With a shared cache it would report on another checkout's files, so each checkout has its own.
lint: export GOLANGCI_LINT_CACHE := $(ECAD_TOOLS)/lint-cache$(CURDIR)
# On a new machine lint also compiles the packages that the tests use, and much of all that is collecting garbage.
lint: export GOGC := 400
lint: export GOMEMLIMIT := 4GiB
lint: lint-tools
	$(ECAD_TOOLS)/$(BIOME)/bin/biome lint --error-on-warnings
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet -tags $(TAGS) ./...
	$(ECAD_TOOLS)/golangci-lint/bin/golangci-lint run --build-tags $(TAGS)

# ONLY is a regular expression for the scenarios' names. SCALE=0.1 gives a quick look.
bench:
	scripts/install-tools postgres mysql-8.4 kafka debezium
	go run ./tools/bench -only '$(ONLY)' -scale $(or $(SCALE),1)

dist:
	scripts/dist linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
