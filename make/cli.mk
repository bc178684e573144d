.PHONY: bench-why

bench-why: ## Time `belay why` against kubectl on a local control plane with 200 CRDs
	cd e2e && go test ./cli -run '^$$' -bench Why -benchtime 3x -timeout 20m
