.PHONY: manifests check-manifests check-alerts check-workflows version image push dist check-dist

IMAGE ?= localhost/belay
IMAGE_PLATFORMS ?= linux/amd64 linux/arm64
DIST_PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
PROMTOOL ?= promtool

RELEASE = go run -C tools ./cmd/release -root '$(CURDIR)' -version '$(VERSION)' -image '$(IMAGE)'

# Writes everything that is derived from config/crd, config/policies and the chart, under the folder $(1).
# Helm's versions differ in their blank lines.
define derive-manifests
helm=$$(go run -C e2e ./cmd/which helm) && \
rm -rf $(1)/chart/crds $(1)/chart/policies && mkdir $(1)/chart/crds $(1)/chart/policies && \
cp config/crd/*.yaml $(1)/chart/crds && cp config/policies/*.yaml $(1)/chart/policies && \
rendered=$$("$$helm" template belay $(1)/chart --namespace belay-system --include-crds --no-hooks) && \
printf '%s\n' '# Generated from config/chart by `make manifests`. Do not edit.' "$$rendered" | \
	awk '/^---$$/ { blanks = ""; if (last == $$0) next } /^$$/ { blanks = blanks "\n"; next } { print blanks $$0; blanks = ""; last = $$0 }' \
	> $(1)/manifests/belay.yaml
endef

manifests: ## Copy the CRDs and policies into the chart, and render it for kustomize
	@$(call derive-manifests,config)

check-manifests: ## Lint the chart, and fail if `make manifests` would change anything
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && cp -R config/. "$$fresh" && \
	$(call derive-manifests,"$$fresh") && "$$helm" lint --strict --quiet config/chart && \
	{ diff -ru config "$$fresh" || { echo 'The manifests have drifted: run make manifests' >&2; exit 1; }; }

check-alerts: ## Test the alert rules (needs promtool, from Prometheus)
	$(PROMTOOL) check rules config/chart/monitoring/alerts.yaml
	$(PROMTOOL) test rules config/testdata/alerts.yaml

check-workflows: ## Check the GitHub workflows with actionlint
	actionlint=$$(go run -C e2e ./cmd/which actionlint) && "$$actionlint" .github/workflows/*.yaml

version: ## Print the version that image, push and dist give this checkout (VERSION overrides it)
	@$(RELEASE) version

image: ## Build the image for IMAGE_PLATFORMS into dist/, without Docker
	@$(RELEASE) -platforms '$(IMAGE_PLATFORMS)' image

push: ## Build the multi-platform image and push it to the repository IMAGE
	@$(RELEASE) -platforms '$(IMAGE_PLATFORMS)' push

dist: ## Build archives for DIST_PLATFORMS, the chart, a krew manifest and checksums into dist/
	@goreleaser=$$(go run -C e2e ./cmd/which goreleaser) && \
	$(RELEASE) -goreleaser "$$goreleaser" -platforms '$(DIST_PLATFORMS)' -download-url '$(DOWNLOAD_URL)' dist

check-dist: ## Test what dist makes, with goreleaser and Helm, on a stand-in for the program
	GORELEASER=$$(go run -C e2e ./cmd/which goreleaser) && HELM=$$(go run -C e2e ./cmd/which helm) && \
	export GORELEASER HELM && go test -C tools -count=1 -run Dist ./release
