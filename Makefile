GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := bin/tools/golangci-lint-$(GOLANGCI_LINT_VERSION)
SMPP_PEER := sms/smpp/testdata/peer

# The property tests draw the same cases every time, unless this is changed.
export RAPID_SEED ?= 1

.DEFAULT_GOAL := help
.PHONY: help build deps demo test tools lint bench chaos fuzz clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-6s %s\n", $$1, $$2 }' Makefile

demo: deps build ## Send a sample list through private servers and the sandbox
	@bin/volley demo

test: ## Run all tests against real servers, with the race detector
	@tags=$$(scripts/deps.sh --test) && $(MAKE) --no-print-directory -s $(SMPP_PEER)/node_modules && \
		set -x && go test -race -count=1 -timeout 12m -tags "$$tags" ./...

build: ## Build bin/volley, bin/api, bin/scheduler and bin/worker
	go build -o bin/ ./cmd/...

deps: ## Install PostgreSQL, Redis and RabbitMQ, if they are missing
	@scripts/deps.sh

tools: $(GOLANGCI_LINT)

lint: tools ## Lint all code, tests and benchmarks too
	$(GOLANGCI_LINT) run ./...
	cd bench && ../$(GOLANGCI_LINT) run ./...

bench: build ## Measure Volley beside its peers; pass options as ARGS='-runs 3'
	@scripts/deps.sh --bench
	cd bench && go run . -bin ../bin $(ARGS)

chaos: deps build ## Break a loaded fleet, and judge the promises; pass options as ARGS='-faults 500'
	go run ./chaos $(ARGS)

fuzz: ## Fuzz each of our parsers, for FUZZTIME
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzzminimizetime 10x -fuzztime $(or $(FUZZTIME),30s) "$$(dirname "$$file")" || exit 1; \
	done

clean: ## Remove what was built
	rm -rf bin

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin/tools go install -gcflags=all=-dwarf=false -ldflags=-w github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv bin/tools/golangci-lint $@

$(SMPP_PEER)/node_modules: $(SMPP_PEER)/package-lock.json
	npm ci --prefix $(SMPP_PEER) --no-audit --no-fund --ignore-scripts
