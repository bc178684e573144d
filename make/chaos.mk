.PHONY: chaos

chaos: ## Play 2,000 random operations under kills and faults, and check the outcome (CHAOS_FLAGS='-seed 7')
	@cd e2e && go build -o ../bin/e2e/chaos ./cmd/chaos
	@exec bin/e2e/chaos $(CHAOS_FLAGS)
