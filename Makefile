.DEFAULT_GOAL := help
.PHONY: help build test test-unit lint vet generate check-generated fuzz

GENERATE = go tool controller-gen paths=./policy/v1alpha1 object crd
FUZZ_TIME ?= 30s

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/belay
	go build -o bin/belay ./cmd/belay

test: test-unit test-e2e ## Run the unit tests and the end-to-end cases

# The packages under policy are pure, and their property tests take many times as long with the race detector.
test-unit: ## Run the unit tests, with the race detector where there is concurrency
	go test ./policy/...
	go test -race $$(go list ./... | grep -v '^belay.dev/belay/policy')
	cd tools && go test ./...

fuzz: ## Run each fuzz target for FUZZ_TIME
	@for target in $$(go test ./policy -list '^Fuzz' | grep '^Fuzz'); do \
		go test ./policy -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) || exit; \
	done

vet: ## Build and vet every module
	go build ./... && go vet ./...
	cd tools && go vet ./...
	cd e2e && go build ./... && go vet ./...

lint: ## Run golangci-lint on every module, tests included
	lint=$$(go run -C e2e ./cmd/which golangci-lint) && "$$lint" run ./... && for module in tools e2e; do (cd $$module && "$$lint" run ./...) || exit; done

generate: ## Regenerate the deep-copy code, the CRDs and the manifests
	$(GENERATE) output:crd:dir=config/crd
	@$(MAKE) --no-print-directory manifests

check-generated: check-manifests ## Fail if a generated file or a go.mod is not current
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && \
	$(GENERATE) output:crd:dir="$$fresh/crd" output:object:dir="$$fresh" && \
	{ diff -ru -x '*.go' config/crd "$$fresh/crd" && diff -u policy/v1alpha1/zz_generated.deepcopy.go "$$fresh/zz_generated.deepcopy.go" || \
		{ echo 'Generated files have drifted: run make generate' >&2; exit 1; }; }
	go mod tidy -diff
	cd tools && go mod tidy -diff
	cd e2e && go mod tidy -diff

include $(sort $(wildcard make/*.mk))
