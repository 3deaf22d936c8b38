# build, run and test need only Go. The other targets install the programs that
# they need with tools/install-peers.

WITH_PEERS = PATH="$(CURDIR)/.peers/bin:$$PATH" NODE_PATH="$(CURDIR)/.peers/node_modules"

.PHONY: build run test test-race test-compat test-apps lint bench

build:
	go build -o bin/cairn ./cmd/cairn

# More settings: make run ARGS='--maxmemory 256mb'
run: build
	bin/cairn serve --dir ./data --bind 127.0.0.1 --port 6379 $(ARGS)

test:
	go test ./...

# The race detector needs a C compiler.
test-race:
	go test -race -short ./...

# Adds the tests that need real Redis or its tools.
test-compat:
	tools/install-peers redis-server valkey-server
	$(WITH_PEERS) go test -tags compat ./...

# Runs jobs on real client libraries. Also needs npm, and Debian's packages.
# The same jobs on Redis too: make test-apps ARGS='-tags apps,compat'
test-apps:
	tools/install-peers redis-server celery bullmq ruby-sidekiq php-redis prometheus-redis-exporter
	$(WITH_PEERS) go test -tags apps -run '^TestApp' -count 1 -parallel 8 $(ARGS) ./cmd/cairn ./tools/bench

lint:
	tools/install-peers golangci-lint
	go vet -tags compat,apps ./...
	$(WITH_PEERS) golangci-lint run

# Other suites and sizes: make bench ARGS='--suites big,memory'
bench: build
	tools/install-peers redis-server kvrocks bullmq
	go build -o bin/bench ./tools/bench
	$(WITH_PEERS) bin/bench $(ARGS)
