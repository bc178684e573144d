package chaos

import (
	"context"
	"fmt"
	"time"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/e2e/internal/seeded"
)

// helmRun is the last thing that Helm was asked to do with a release, and whether it succeeded.
type helmRun int

const (
	helmFailed helmRun = iota
	helmInstalled
	helmUninstalled
)

// releaseOf names the release that an object belongs to, if it belongs to one.
func releaseOf(o change) string { return o.Annotations["meta.helm.sh/release-name"] }

func (u *users) release(r ref) helm.Release {
	return helm.Release{Cluster: u.cluster, Namespace: r.Namespace, Name: r.Name}
}

// runHelm notes the outcome. A release that Helm has once failed on is not judged any more.
func (u *users) runHelm(r ref, outcome helmRun, run request) (ref, request) {
	return r, func(ctx context.Context) error {
		last, known := u.history.releases[r]
		err := run(ctx)
		if u.history.releases[r] = outcome; err != nil || known && last == helmFailed {
			u.history.releases[r] = helmFailed
		}
		return err
	}
}

// installRelease installs a ConfigMap, a ServiceAccount and a dependent, often under the name of a release that was just uninstalled.
func (u *users) installRelease() (ref, request) {
	r := u.newLasting("ConfigMap")
	if len(u.uninstalled) > 0 && u.chance(60) {
		r = u.take(&u.uninstalled, 1)
	}
	dependent := dependentOfRelease(r)
	u.installed = append(u.installed, r)
	manifests := []string{
		fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {serial: '%d'}}", r.Name, u.serial),
		fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}", r.Name),
		fmt.Sprintf("{apiVersion: %s/v1, kind: Database, metadata: {name: %s, finalizers: [%s]}}", cluster.Database.Group, dependent.Name, slowFinalizer),
	}
	return u.runHelm(r, helmInstalled, func(ctx context.Context) error { return u.release(r).Install(ctx, manifests...) })
}

func (u *users) uninstallRelease() (ref, request) {
	if len(u.installed) == 0 {
		return ref{}, nil
	}
	r := u.take(&u.installed, 3)
	u.uninstalled = append(u.uninstalled, r)
	return u.runHelm(r, helmUninstalled, func(ctx context.Context) error {
		uninstall := u.release(r).Start(ctx, "uninstall")
		// The users send one operation at a time, so this one plays the operator that Helm waits for.
		for running := true; running; seeded.Pause(ctx, 200*time.Millisecond) {
			running = uninstall.Running()
			dependent := dependentOfRelease(r).object()
			if live, err := u.cluster.Metadata(ctx, dependent); err == nil && live.DeletionTimestamp != nil {
				// If this fails, the next round or the end of the run clears it.
				_ = u.cluster.RemoveFinalizer(ctx, dependent, slowFinalizer)
			}
		}
		_, err := uninstall.Wait()
		return err
	})
}

func dependentOfRelease(r ref) ref { return ref{"Database", r.Namespace, r.Name} }

// judgeReleases checks that an uninstall left nothing, and that nothing went of a release that is installed again.
func (c *checker) judgeReleases() {
	for r, last := range c.releases {
		for _, part := range []ref{r, {"ServiceAccount", r.Namespace, r.Name}} {
			switch _, exists := c.objects[part]; {
			case last == helmInstalled && !exists:
				c.Wrongful = append(c.Wrongful, fmt.Sprintf("%s has gone, though its release is installed", part))
			case last == helmUninstalled && exists:
				c.Stuck = append(c.Stuck, fmt.Sprintf("%s is still there, though its release is uninstalled", part))
			}
		}
	}
}
