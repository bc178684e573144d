version: "2"
run:
  tests: true
  timeout: 30m
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - misspell
    - unconvert
  settings:
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/gomega
        - github.com/onsi/gomega/gstruct
  # Exceptions go here, never in a comment. Checkouts share the linter's cache, and it looks for
  # a cached finding's comments in the checkout that it came from, which may have gone.
  exclusions:
    generated: disable
    presets:
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gofmt
