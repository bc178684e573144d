package noharm

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// trait is something about real clusters that makes a deletion hard for Belay.
type trait struct {
	name  string
	build func(*stage)
	// target is the kind of deletion that it makes hard.
	target target
	// needsTimeout says that Belay can't tell its wait from one that will end, so only the timeout ends it.
	needsTimeout bool
	// freezesChild says that nobody can remove a finalizer from one of the children. Deleting that child
	// then waits until the cause is mended, which is a documented limit, so no story does it.
	freezesChild bool
	// file is the shipped file that it is there to test, and that its stories always have.
	file string
	// failsUpdates says that updates fail for a while. That includes Helm's write of its record, without which an uninstall goes on unprotected.
	failsUpdates bool
	// databases says who clears the finalizers of its Databases, if it has any.
	databases clearedBy
}

type clearedBy int

const (
	// byWorkload is a Deployment with rights on every Database of the namespace, though its stand-in serves only its own.
	byWorkload clearedBy = iota + 1
	// byOthers is a stand-in that has no workload, or nobody.
	byOthers
)

// misleads says that the trait's workload would seem to be the operator of the other's Databases. A real one with those rights would be.
func (t trait) misleads(other trait) bool { return t.databases == byWorkload && other.databases != 0 }

func (t trait) allows(d deletion) bool { return !t.freezesChild || !d.deletesChildren }

func (t trait) spoils(other trait) bool { return t.failsUpdates && other.file == teardownHelm }

var traits = []trait{
	{name: "a StatefulSet's claims", target: theOwners, build: statefulSet},
	{name: "a Job's claim", target: theOwners, build: job},
	{name: "a child that waits for the owner's native dependent", target: theOwners, build: childAwaitingNativeDependent},
	{name: "slow finalizers", target: theOwners, build: slowFinalizers},
	{name: "a webhook that is down for a while", target: theOwners, failsUpdates: true, build: passingOutage},
	{name: "a tool that copies a child", target: theNamespace, build: copier},
	{name: "a tool that rewrites a child", target: theOwners, build: rewriter},
	{name: "a tool that creates a child again", target: theOwners, build: recreator},
	{name: "a rule that refuses updates of the namespace", target: theNamespace, build: frozenNamespace(byPolicy)},
	{name: "a dead webhook on updates of the namespace", target: theNamespace, build: frozenNamespace(byWebhook)},
	{name: "an operator whose rights are in the namespace", target: theNamespace, databases: byOthers, build: tenantOperator},
	{name: "an operator that reports refusals and gives up without its account", target: theNamespace, databases: byOthers, build: operatorThatGivesUp(true)},

	{name: "an operator that silently gives up without its account", target: theNamespace, needsTimeout: true, databases: byOthers, build: operatorThatGivesUp(false)},
	{name: "finalizers whose operator has gone", target: theOwners, needsTimeout: true, databases: byOthers, build: abandonedFinalizers},
	{name: "a tool that keeps replacing a child", target: theOwners, needsTimeout: true, build: replacer},
	{name: "a rule that refuses updates of a child", target: theOwners, needsTimeout: true, freezesChild: true, build: frozenChild(byPolicy)},
	{name: "a dead webhook on updates of a child", target: theOwners, needsTimeout: true, freezesChild: true, build: frozenChild(byWebhook)},
	{name: "a child that can't be converted", target: theOwners, needsTimeout: true, freezesChild: true, build: unconvertibleChild},
	{name: "a Helm uninstall", target: theNamespace, file: teardownHelm, databases: byWorkload, build: uninstall},
	{name: "a Helm uninstall, then an install", target: theOwners, file: teardownHelm, databases: byWorkload, build: uninstallAndReinstall},
	{name: "a Helm uninstall, then kubectl apply", target: theOwners, file: teardownHelm, databases: byWorkload, build: uninstallAndApply},
	{name: "a Helm uninstall of an operator whose clean-up deletes a claim", target: theOwners, needsTimeout: true, file: teardownHelm, build: uninstallWithUsersObject},
	{name: "a Helm uninstall whose operator is dead", target: theOwners, needsTimeout: true, file: teardownHelm, databases: byWorkload, build: uninstallWithDeadOperator},
	{name: "kubectl deletes an unused operator", target: theOwners, file: guardrails, databases: byWorkload, build: unusedBundleByKubectl},
	{name: "kubectl deletes an operator that is in use", target: theOwners, needsTimeout: true, file: guardrails, databases: byWorkload, build: usedBundleByKubectl},
	{name: "Flux prunes an operator and its object", target: theOwners, file: guardrails, databases: byWorkload, build: usedBundleByFlux},
	{name: "an operator that runs beside its object", target: theNamespace, file: guardrails, databases: byWorkload, build: residentBundle},
	{name: "a protected Secret", target: theNamespace, databases: byOthers, build: protectedSecret("needed", true)},
	{name: "a protected Secret whose dependent never goes", target: theNamespace, needsTimeout: true, databases: byOthers, build: protectedSecret("needed-for-good", false)},
}

// statefulSet's claims are its children by their names. Each waits for its Pod, which goes only after the StatefulSet.
func statefulSet(s *stage) {
	s.owner(cluster.StatefulSet(s.home.Name, "db", 2))
	s.await(&corev1.Pod{ObjectMeta: s.inHome("db-0")})
	s.await(&corev1.Pod{ObjectMeta: s.inHome("db-1")})
}

func job(s *stage) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: s.inHome("scratch"), Spec: cluster.ClaimSpec()}
	claim.Annotations = map[string]string{v1alpha1.AnnotationOwner: "Job.batch/" + s.home.Name + "/backup"}
	pod := cluster.ScheduledPod()
	pod.RestartPolicy = corev1.RestartPolicyNever
	pod.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}}}
	s.owner(&batchv1.Job{ObjectMeta: s.inHome("backup"), Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: pod}}})
	s.create(claim)
}

// childAwaitingNativeDependent has an operator that lets a child go only once an object that the collector deletes after the owner has gone.
func childAwaitingNativeDependent(s *stage) {
	child, dependent := s.child(finalized(&corev1.Secret{ObjectMeta: s.inAway("in-use")})), &corev1.ConfigMap{ObjectMeta: s.inHome("user")}
	s.setUp = append(s.setUp, func(ctx context.Context) error {
		owner, err := s.Metadata(ctx, s.widget)
		if err != nil {
			return err
		}
		dependent.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, cluster.Widget.GVK())}
		return s.Client.Create(ctx, fresh(dependent))
	})
	s.finalize(s.Cluster, child, func(ctx context.Context) bool { return s.CheckGone(ctx, dependent) == nil })
}

func slowFinalizers(s *stage) {
	for _, obj := range []client.Object{s.widget, s.child(&corev1.ConfigMap{ObjectMeta: s.inAway("slow")})} {
		s.finalize(s.Cluster, finalized(obj), afterPasses(3))
	}
}

func abandonedFinalizers(s *stage) {
	s.child(finalized(&corev1.Secret{ObjectMeta: s.inAway("abandoned")}))
	s.create(finalized(cluster.Database.New(s.home.Name, "abandoned")))
}

func passingOutage(s *stage) {
	s.home.Labels[labelOutage], s.away.Labels[labelOutage] = "true", "true"
}

func frozenNamespace(by string) func(*stage) {
	return func(s *stage) { s.home.Labels[labelFrozen] = by }
}

func frozenChild(by string) func(*stage) {
	return func(s *stage) {
		s.child(&corev1.Secret{ObjectMeta: s.inAway("frozen-by-" + by)}).SetLabels(map[string]string{labelFrozen: by})
	}
}

func unconvertibleChild(s *stage) { s.child(relic.New(s.away.Name, "old")) }
