.PHONY: bench

RUNS ?= 5

bench: ## Measure Belay against its baselines (MEASURES='cascade memory' picks some; RUNS=5; BENCH_FLAGS=-help)
	@cd e2e && go build -o ../bin/e2e/bench ./cmd/bench
	@bin/e2e/bench -runs $(RUNS) $(BENCH_FLAGS) $(MEASURES)
