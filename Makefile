# build, run and test need only Go. The other targets install the programs that
# they need into .peers, with micromamba.

WITH_PEERS = PATH="$(CURDIR)/.peers/bin:$$PATH"

.PHONY: build run test test-race test-compat lint bench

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
	tools/install-peers redis-server
	$(WITH_PEERS) go test -tags compat ./...

lint:
	tools/install-peers golangci-lint
	go vet -tags compat ./...
	$(WITH_PEERS) golangci-lint run

# Other suites and sizes: make bench ARGS='--suites big,memory'
bench: build
	tools/install-peers redis-server kvrocks
	go build -o bin/bench ./tools/bench
	$(WITH_PEERS) bin/bench $(ARGS)
