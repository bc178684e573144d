.PHONY: no-harm

no-harm: ## Play the same random deletions without and with Belay, and compare (NO_HARM_FLAGS='-seed 7')
	@cd e2e && go build -o ../bin/e2e/noharm ./cmd/noharm
	@exec bin/e2e/noharm $(NO_HARM_FLAGS)
