.PHONY: check-compat released

# The release that docs/contributing/releases.md promises to stay compatible with.
RELEASED = 7b54144e7f3f97758951f12c42668c189a0d0571

HAVE_RELEASED = git cat-file -e '$(RELEASED)^{commit}' 2>/dev/null
LACK_RELEASED = The commit $(RELEASED) is not in this checkout, which is shallow or has no history. Run git fetch --unshallow.

# Copies the CRDs of the release's policies into the folder $(1).
record-released = git archive $(RELEASED) 'config/crd/*policies.yaml' | tar -x --strip-components=2 -C $(1)

check-compat: ## Fail if a CRD is no longer compatible with the release
	go test ./internal/compat
	@if $(HAVE_RELEASED); then \
		fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(call record-released,"$$fresh") && \
		{ diff -ru internal/compat/testdata "$$fresh" || \
			{ echo 'internal/compat no longer describes the release: run make released' >&2; exit 1; }; }; \
	else \
		echo 'Checked against the record in internal/compat, but NOT that the record is true to the release. $(LACK_RELEASED)' >&2; \
	fi

released: ## Record the CRDs of the commit RELEASED in internal/compat
	@$(HAVE_RELEASED) || { echo '$(LACK_RELEASED)' >&2; exit 1; }
	@$(call record-released,internal/compat/testdata)
