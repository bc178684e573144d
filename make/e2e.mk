.PHONY: test-e2e

E2E_FLAGS ?=

test-e2e: ## Run the end-to-end tests on a local control plane (E2E_FLAGS='-run Name -v')
	cd e2e && go test -count=1 -p 2 -timeout 60m ./... $(E2E_FLAGS)
