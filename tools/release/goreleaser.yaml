# goreleaser's own templates don't reach its targets or its folder, so dist.go fills in the double square brackets.
version: 2
project_name: belay
dist: [[ printf "%q" .Work ]]
snapshot:
  version_template: "[[ .Version ]]"
builds:
  - main: ./cmd/belay
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=false]
    ldflags: ["[[ .LinkFlags ]]"]
    mod_timestamp: "[[ .Time.Unix ]]"
    targets:
      [[- range .Platforms ]]
      - [[ .OS ]]_[[ .Arch ]]
      [[- end ]]
archives:
  - name_template: belay_v{{ .Version }}_{{ .Os }}_{{ .Arch }}
    formats: [tar.gz]
    builds_info: &reproducible {owner: root, group: root, mode: 0755, mtime: '[[ .Time.Format "2006-01-02T15:04:05Z07:00" ]]'}
    files:
      - {src: README.md, info: &text {<<: *reproducible, mode: 0644}}
      - {src: LICENSE*, info: *text}
checksum:
  name_template: SHA256SUMS
  extra_files:
    - glob: [[ printf "%q" .Chart ]]
krews:
  - short_description: Explain and preview deletions
    description: Finds why a deletion is stuck, draws owners and children, and shows what a deletion would take.
    url_template: "[[ .DownloadURL ]]{{ .ArtifactName }}"
    # goreleaser writes no manifest without a repository, though nothing is uploaded to it.
    repository: {name: krew-index}
    skip_upload: true
