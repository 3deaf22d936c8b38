# build, run, test, install and package need only Go. The other targets install the programs that
# they need with tools/install-peers.

WITH_PEERS = PATH="$(CURDIR)/.peers/bin:$$PATH" NODE_PATH="$(CURDIR)/.peers/node_modules"

VERSION := $(shell sed -n 's/^.Version = "\(.*\)"/\1/p' commands/server.go)
OS = $(shell go env GOOS)
ARCH = $(shell go env GOARCH)
DEB = dist/cairn_$(VERSION)_$(ARCH).deb
TREE = cairn-$(VERSION)-$(OS)-$(ARCH)

# A prefix of the system's keeps the settings in /etc and the data in /var. Any other keeps them below itself.
PREFIX ?= /usr/local
BASE = $(filter-out /usr /usr/local,$(PREFIX))
PROGRAM = bin/cairn

.PHONY: install install-files package test-package build run run-cluster test test-race test-compat test-apps lint bench

build:
	go build -o bin/cairn ./cmd/cairn

# It is remade only after a change, so "sudo make install" after "make" needs no Go.
bin/cairn: go.mod $(shell find cmd codec commands compat expire kv tools -name '*.go')
	GOOS= GOARCH= go build -o $@ ./cmd/cairn

install: install-files
	install -d $(DESTDIR)$(BASE)/etc/cairn
	test -e $(DESTDIR)$(BASE)/etc/cairn/cairn.conf || install -m 640 $(TO)/share/cairn/cairn.conf $(DESTDIR)$(BASE)/etc/cairn

TO = $(DESTDIR)$(PREFIX)
LOCATE = sed -e 's|/usr/bin/|$(PREFIX)/bin/|' -e 's|/etc/cairn|$(BASE)&|' -e 's|/var/lib/cairn|$(BASE)&|'

install-files: bin/cairn
	install -d $(addprefix $(TO)/,bin lib/systemd/system share/cairn share/doc/cairn share/bash-completion/completions share/zsh/site-functions share/fish/vendor_completions.d)
	install -m 755 $(PROGRAM) $(TO)/bin/cairn
	install -m 644 docs/*.md docs/*.svg $(TO)/share/doc/cairn
	umask 022 && $(LOCATE) packaging/cairn.conf >$(TO)/share/cairn/cairn.conf
	umask 022 && $(LOCATE) packaging/cairn.service >$(TO)/lib/systemd/system/cairn.service
	umask 022 && bin/cairn completion bash >$(TO)/share/bash-completion/completions/cairn
	umask 022 && bin/cairn completion zsh >$(TO)/share/zsh/site-functions/_cairn
	umask 022 && bin/cairn completion fish >$(TO)/share/fish/vendor_completions.d/cairn.fish

# A tarball in dist, and for Linux a .deb. For another machine: make package GOOS=linux GOARCH=arm64
package:
	rm -rf dist/tar dist/deb
	go build -o dist/cairn ./cmd/cairn
	$(MAKE) --silent install-files PROGRAM=dist/cairn PREFIX=/usr/local DESTDIR=dist/tar
	mv dist/tar/usr/local dist/tar/$(TREE)
	tar --create --gzip --owner 0 --group 0 --numeric-owner --file dist/$(TREE).tar.gz --directory dist/tar $(TREE)
	if [ $(OS) = linux ]; then \
		$(MAKE) --silent install-files PROGRAM=dist/cairn PREFIX=/usr DESTDIR=dist/deb && tools/install-peers nfpm && \
		VERSION=$(VERSION) ARCH=$(ARCH) $(WITH_PEERS) nfpm package --config packaging/nfpm.yaml --target $(DEB); \
	fi
	rm -rf dist/tar dist/deb dist/cairn

# Installs in each way under a temporary folder, and runs the server from there. Needs dpkg.
test-package: package
	packaging/check $(DEB) dist/$(TREE).tar.gz

# More settings: make run ARGS='--maxmemory 256mb'
run: build
	bin/cairn serve --dir ./data --bind 127.0.0.1 --port 6379 $(ARGS)

# etcd and six nodes from port 7001 up. Elsewhere: make run-cluster PORT=7101 DIR=/tmp/cluster ARGS='--maxmemory 1gb'
run-cluster: build
	tools/install-peers redis-server etcd
	$(WITH_PEERS) exec tools/run-cluster $(ARGS)

test:
	go test ./...

# The race detector needs a C compiler. By default it delays the exit of every child process.
test-race:
	GORACE=atexit_sleep_ms=0 go test -race -short ./...

# Adds the tests that need real Redis or its tools.
test-compat:
	tools/install-peers redis-server valkey-server etcd
	$(WITH_PEERS) go test -tags compat ./...

# Runs jobs on real client libraries. Also needs npm, and Debian's packages.
# The same jobs on Redis too: make test-apps ARGS='-tags apps,compat'
test-apps:
	tools/install-peers redis-server etcd celery bullmq ruby-sidekiq php-redis prometheus-redis-exporter
	$(WITH_PEERS) go test -tags apps -run '^TestApp' -count 1 -parallel 8 $(ARGS) ./cmd/cairn ./tools/bench

# A cache that checkouts share would hand one of them the findings of another, with that one's paths.
lint:
	tools/install-peers golangci-lint
	go vet -tags compat,apps ./...
	GOLANGCI_LINT_CACHE="$(CURDIR)/.peers/lint-cache" $(WITH_PEERS) golangci-lint run

# Other suites and sizes: make bench ARGS='--suites big,memory'
bench: build
	tools/install-peers redis-server kvrocks bullmq etcd
	go build -o bin/bench ./tools/bench
	$(WITH_PEERS) bin/bench --chart bin/benchmarks.svg $(ARGS)
