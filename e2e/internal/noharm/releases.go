package noharm

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/helm"
)

// release is a Helm release with an operator. The release and the operator's parts have one name.
type release struct {
	helm.Release
	stage *stage
}

// install has real Helm install an operator for a kind, with more manifests, and uninstall it just before the story's deletion.
func (s *stage) install(name string, kind cluster.CustomKind, more ...string) release {
	r := release{helm.Release{Cluster: s.Cluster, Namespace: s.home.Name, Name: name}, s}
	s.setUp = append(s.setUp, func(ctx context.Context) error {
		return r.Install(ctx, append(more, helm.NamedOperator(name, kind))...)
	})
	s.before = append(s.before, func(ctx context.Context) error {
		out, err := r.Run(ctx, "uninstall", "--ignore-not-found")
		if err != nil {
			// A ProtectionPolicy may refuse. The user then overrides it as the output says, and tries again.
			return errors.Join(err, r.Override(ctx, out))
		}
		return nil
	})
	return r
}

// operate has the release's operator clear its finalizer from obj, with its account's rights and only while it is installed.
func (r release) operate(obj client.Object, cleanUp func(context.Context) bool) {
	s := r.stage
	s.setUp = append(s.setUp, func(context.Context) error {
		config := rest.CopyConfig(s.Config)
		config.Impersonate.UserName = "system:serviceaccount:" + r.Namespace + ":" + r.Name
		as, err := cluster.ForConfig(config)
		if err != nil {
			return err
		}
		s.finalize(as, obj, func(ctx context.Context) bool { return r.running(ctx) && cleanUp(ctx) })
		return nil
	})
}

func (r release) running(ctx context.Context) bool {
	named := r.stage.inHome(r.Name)
	for _, part := range []client.Object{&appsv1.Deployment{ObjectMeta: named}, &corev1.ServiceAccount{ObjectMeta: named}, &corev1.Secret{ObjectMeta: named}} {
		if _, err := r.Cluster.Metadata(ctx, part); err != nil {
			return false
		}
	}
	return true
}

// installWithDatabase adds a Database of the operator's to the chart.
func (s *stage) installWithDatabase(name string) (release, client.Object) {
	manifest := fmt.Sprintf("{apiVersion: example.com/v1, kind: Database, metadata: {name: %s, finalizers: [%s]}}", name, operatorFinalizer)
	return s.install(name, cluster.Database, manifest), cluster.Database.New(s.home.Name, name)
}

func uninstall(s *stage) {
	r, database := s.installWithDatabase("working")
	r.operate(database, afterPasses(3))
}

func uninstallWithDeadOperator(s *stage) { s.installWithDatabase("dead") }

func uninstallAndReinstall(s *stage) {
	r, database := s.installWithDatabase("reinstalled")
	r.operate(database, afterPasses(3))
	s.before = append(s.before, func(ctx context.Context) error { return r.Install(ctx, helm.NamedOperator(r.Name, cluster.Database)) })
}

func uninstallAndApply(s *stage) {
	r, database := s.installWithDatabase("applied")
	r.operate(database, afterPasses(3))
	s.before = append(s.before, func(ctx context.Context) error {
		return r.Kubectl(ctx, helm.NamedOperator(r.Name, cluster.Database), "apply", "-f", "-")
	})
}

// uninstallWithUsersObject has a CRD among the templates, and a user's object of it whose clean-up deletes a claim.
// Without Belay the operator has gone by the time that the CRD takes the object along, so the claim stays.
func uninstallWithUsersObject(s *stage) {
	kind := cluster.CustomKind{Group: s.story.name + ".example.com", Kind: "Bundle"}
	r, bundle := s.install("gitops", kind, helm.Definition(kind)), finalized(kind.New(s.home.Name, "app"))
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: s.inAway("managed"), Spec: cluster.ClaimSpec()}
	s.setUp = append(s.setUp, func(ctx context.Context) error { return s.InstallCRDs(ctx, kind.CRD()) })
	s.create(bundle, claim)
	s.takesUsersObject = true
	r.operate(bundle, func(ctx context.Context) bool { return client.IgnoreNotFound(s.Client.Delete(ctx, claim)) == nil })
}
