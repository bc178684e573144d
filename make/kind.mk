.PHONY: e2e-kind

# Built first, since go run would not pass on a signal to stop.
e2e-kind: ## Run the cases on a kind cluster (KIND_NODE_IMAGE, KIND_IMAGE_ARCHIVES, CERT_MANAGER_MANIFEST)
	@engine=; for program in docker podman nerdctl; do $$program info >/dev/null 2>&1 && engine=$$program && break; done; \
	if [ -z "$$engine" ]; then \
		echo 'kind needs a container engine, and none of docker, podman and nerdctl answers. `make test` runs the same cases without one.' >&2; \
		exit 1; \
	fi; \
	go build -C e2e -o ../bin/e2e/kind-suite ./cmd/kind && \
	KIND_EXPERIMENTAL_PROVIDER=$${KIND_EXPERIMENTAL_PROVIDER:-$$engine} exec bin/e2e/kind-suite
