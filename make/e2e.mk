.PHONY: demo sandbox test-e2e

demo: ## Play eight deletion faults on a local control plane, without and with Belay (CASES='A D' picks some)
	@cd e2e && go build -o ../bin/e2e/demo ./cmd/demo
	@bin/e2e/demo $(CASES)

sandbox: ## Run a local control plane with Belay until Ctrl-C
	@cd e2e && go build -o ../bin/e2e/sandbox ./cmd/sandbox
	@exec bin/e2e/sandbox

LONGEST_FIRST = ./cli ./internal/noharm ./internal/chaos ./upgrade ./manual

# The tests are bound by the CPU, and not by memory.
test-e2e: export GOGC = 300

# go test would hide the progress of a first install. The cases nearly fill a small machine, and the install tests mostly wait.
test-e2e: ## Run the end-to-end tests on local control planes (E2E_FLAGS='-run Name -v')
	@go run -C e2e ./cmd/which etcd kube-apiserver kube-controller-manager kubectl helm >/dev/null
	cd e2e && go test -count=1 -p 2 -timeout 60m ./cases ./install $(E2E_FLAGS)
	cd e2e && go test -count=1 -p 3 -timeout 60m $(LONGEST_FIRST) $$(go list ./... | grep -vE '/(cases|install)$$') $(E2E_FLAGS)
