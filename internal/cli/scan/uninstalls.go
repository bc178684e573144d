package scan

import (
	"context"

	"belay.dev/belay/internal/cli/leftover"
	"belay.dev/belay/internal/diagnose"
)

// unfinishedUninstalls finds the Helm releases that are left uninstalling, which Helm will neither upgrade nor list by default.
func (s *scanner) unfinishedUninstalls(ctx context.Context, finder *leftover.Finder) []*Finding {
	var findings []*Finding
	for _, record := range finder.Uninstalling(ctx) {
		f := s.examiner.UnfinishedUninstall(ctx, record)
		findings = append(findings, &Finding{
			Section: LeftBehind, Cause: causeUninstallUnfinished, Confirmed: f.Confirmed, Summary: f.Summary, Objects: f.Objects,
			Evidence: evidence(f.Because...), Fixes: diagnose.Fixes([]*diagnose.Finding{f}),
		})
	}
	return findings
}
