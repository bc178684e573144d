package chaos

import (
	"context"
	"fmt"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/helm"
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

// installRelease installs a ConfigMap, a ServiceAccount and a dependent, often under the name of a release whose deletes may still be deferred.
func (u *users) installRelease() (ref, request) {
	r := u.newLasting("ConfigMap")
	if len(u.uninstalled) > 0 && u.chance(60) {
		r = u.take(&u.uninstalled, 1)
	}
	dependent := ref{"Database", r.Namespace, fmt.Sprint(r.Name, "-", u.serial)}
	u.installed, u.slow = append(u.installed, r), append(u.slow, dependent)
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
		_, err := u.release(r).Run(ctx, "uninstall")
		return err
	})
}

// judgeReleases checks that no deferred delete was lost, and that none was made on a release that is installed again.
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
