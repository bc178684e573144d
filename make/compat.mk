.PHONY: check-compat released

# The release that docs/compatibility.md promises to stay compatible with.
RELEASED = 0fdccbfd8df632ce9fa1ce333a70b86146d3c832

HAVE_RELEASED = git cat-file -e '$(RELEASED)^{commit}' 2>/dev/null
LACK_RELEASED = The commit $(RELEASED) is not in this checkout, which is shallow or has no history. Run git fetch --unshallow.

# Writes what internal/compat knows of the release into the folder $(1).
define record-released
source=$$(mktemp -d) && git archive $(RELEASED) | tar -x -C "$$source" && \
go run ./internal/compat/generate "$$source" $(1); status=$$?; rm -rf "$$source"; [ $$status = 0 ]
endef

check-compat: ## Fail if the Go API or a CRD is no longer compatible with the release
	go test ./internal/compat
	@if $(HAVE_RELEASED); then \
		fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && { $(call record-released,"$$fresh"); } && \
		{ diff -u internal/compat/released_test.go "$$fresh/released_test.go" && diff -ru internal/compat/testdata "$$fresh/testdata" || \
			{ echo 'internal/compat no longer describes the release: run make released' >&2; exit 1; }; }; \
	else \
		echo 'Checked against the record in internal/compat, but NOT that the record is true to the release. $(LACK_RELEASED)' >&2; \
	fi

released: ## Record the Go API and CRDs of the commit RELEASED in internal/compat
	@$(HAVE_RELEASED) || { echo '$(LACK_RELEASED)' >&2; exit 1; }
	@$(call record-released,internal/compat)
