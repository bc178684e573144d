package programs

// The programs that build and test what is shipped.
var (
	Goreleaser = Program{
		Name: "goreleaser", Conda: "goreleaser=2.11.2",
		Go: &GoBuild{Version: "2.11.2", Package: "github.com/goreleaser/goreleaser/v2"},
	}
	Scheduler = kubernetes("kube-scheduler", "kubernetes-server", true)
)
