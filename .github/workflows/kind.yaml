name: kind

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: kind-${{ github.ref }}
  cancel-in-progress: true

jobs:
  cases:
    name: Kubernetes ${{ matrix.kubernetes }}
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [v1.36.8, v1.37.4, v1.38.0]
    env:
      KIND_NODE_IMAGE: localhost/kind-node:${{ matrix.kubernetes }}
      BELAY_E2E_LOGS: /tmp/belay-logs
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      # kind publishes node images for only some Kubernetes releases, and can build one from any.
      - name: Build the node image
        env:
          KUBERNETES: ${{ matrix.kubernetes }}
        run: |
          go install sigs.k8s.io/kind@v0.33.0
          kind build node-image --type release --image "$KIND_NODE_IMAGE" "$KUBERNETES"
      - run: make e2e-kind
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ matrix.kubernetes }}
          path: ${{ env.BELAY_E2E_LOGS }}
