package operator

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"belay.dev/belay/policy/object"
)

// supportOf lists, as KIND/NAME, the support of the first object.
func supportOf(t *testing.T, all []runtime.Object, going ...string) []string {
	t.Helper()
	c := clusterOf(all)
	short := func(o *object.Object) string { return o.Kind.Kind + "/" + o.Name }
	support, err := NewFinder(t.Context(), c).Support(c.records[0].Object, func(o *object.Object) bool { return slices.Contains(going, short(o)) })
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	var names []string
	for _, o := range support {
		names = append(names, short(o))
	}
	return names
}

func TestSupportIsWhatThePodsNameAndWhatSelectsThem(t *testing.T) {
	ref := func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }
	pods := podsOf("db", "main a")
	pods.Labels = map[string]string{"app": "db"}
	pods.Spec.PriorityClassName, pods.Spec.ImagePullSecrets = "high", []corev1.LocalObjectReference{ref("pull"), ref("absent")}
	pods.Spec.InitContainers = []corev1.Container{{EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: ref("env")}}}}}
	pods.Spec.Containers[0].Env = []corev1.EnvVar{{}, {ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: ref("key")}}}}
	pods.Spec.Volumes = []corev1.Volume{
		{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "cache"}}},
		{VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{LocalObjectReference: ref("tls")}}}}}},
	}
	lease := func(name, holder string) runtime.Object {
		return &coordinationv1.Lease{ObjectMeta: named("tools/" + name), Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder}}
	}
	around := objects(
		&corev1.Service{ObjectMeta: named("tools/db"), Spec: corev1.ServiceSpec{Selector: pods.Labels}},
		&corev1.Service{ObjectMeta: named("tools/external")},
		&corev1.Service{ObjectMeta: named("shop/elsewhere"), Spec: corev1.ServiceSpec{Selector: pods.Labels}},
		&networkingv1.NetworkPolicy{ObjectMeta: named("tools/all")},
		&networkingv1.NetworkPolicy{ObjectMeta: named("tools/web"), Spec: networkingv1.NetworkPolicySpec{PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}}},
		&corev1.PersistentVolumeClaim{ObjectMeta: named("tools/data-db-0")},
		&corev1.PersistentVolumeClaim{ObjectMeta: named("tools/data-db-other-0")},
		lease("of-replicas", "db-7d4b9c8f6d-x2x7q_1234"), lease("of-ordinal", "db-0_1234"), lease("of-another", "db-webhook-7d4b9c8f6d-x2x7q_1234"),
	)
	always := []string{
		"ServiceAccount/db", "PriorityClass/high", "Secret/pull", "ConfigMap/env", "Secret/key", "PersistentVolumeClaim/cache", "Secret/tls", "Service/db", "NetworkPolicy/all",
	}
	m, labelled := named("tools/db"), named("tools/db")
	labelled.Labels = pods.Labels
	for name, c := range map[string]struct {
		workload runtime.Object
		more     []string
	}{
		"Deployment": {&appsv1.Deployment{ObjectMeta: m, Spec: appsv1.DeploymentSpec{Template: pods}}, []string{"Lease/of-replicas"}},
		"ReplicaSet": {&appsv1.ReplicaSet{ObjectMeta: m, Spec: appsv1.ReplicaSetSpec{Template: pods}}, []string{"Lease/of-replicas"}},
		"DaemonSet":  {&appsv1.DaemonSet{ObjectMeta: m, Spec: appsv1.DaemonSetSpec{Template: pods}}, []string{"Lease/of-replicas"}},
		"Job":        {&batchv1.Job{ObjectMeta: m, Spec: batchv1.JobSpec{Template: pods}}, []string{"Lease/of-replicas"}},
		"CronJob":    {&batchv1.CronJob{ObjectMeta: m, Spec: batchv1.CronJobSpec{JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: pods}}}}, []string{"Lease/of-replicas"}},
		"Pod":        {&corev1.Pod{ObjectMeta: labelled, Spec: pods.Spec}, nil},
		"StatefulSet": {
			&appsv1.StatefulSet{ObjectMeta: m, Spec: appsv1.StatefulSetSpec{Template: pods, VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: named("data")}}}},
			[]string{"Lease/of-ordinal", "PersistentVolumeClaim/data-db-0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(supportOf(t, append(objects(c.workload), around...))).To(ConsistOf(slices.Concat(always, c.more)))
		})
	}
}

func TestSupportHasTheRolesWithoutWhichRightsAreLost(t *testing.T) {
	account := accountSubject("tools/db")
	widgets, gadgets := rule("example.com", "widgets", reconcile), rule("example.com", "gadgets", reconcile)
	role := func(name string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
		return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"part": name[:1]}}, Rules: rules}
	}
	gathering := func(name, part string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
		r := role(name, rules...)
		r.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{"part": part}}}}
		return r
	}
	group := func(name string) rbacv1.Subject { return rbacv1.Subject{Kind: rbacv1.GroupKind, Name: name} }
	twoVersions := objects(role("old", widgets), bind("old", "old", account), role("new", widgets, gadgets), bind("new", "new", account))
	for name, c := range map[string]struct {
		rbac        []runtime.Object
		going, want []string
	}{
		"a newer role has all the rights": {rbac: twoVersions, want: []string{"ClusterRole/new", "ClusterRoleBinding/new"}},
		"and it is going": {rbac: twoVersions, going: []string{"ClusterRole/new"},
			want: []string{"ClusterRole/new", "ClusterRoleBinding/new", "ClusterRole/old", "ClusterRoleBinding/old"}},
		"two bindings of one role": {rbac: objects(role("r", widgets), bind("a", "r", account), bind("b", "r", account)), want: []string{"ClusterRole/r"}},
		"a local binding doesn't replace a cluster's": {rbac: objects(role("r", widgets), bind("wide", "r", account), bind("shop/local", "r", account)),
			want: []string{"ClusterRole/r", "ClusterRoleBinding/wide"}},
		"only a wildcard replaces a wildcard": {rbac: objects(role("all", rule("example.com", "*", "*")), bind("all", "all", account), role("r", widgets), bind("r", "r", account)),
			want: []string{"ClusterRole/all", "ClusterRoleBinding/all"}},
		"a binding of a role that has gone": {rbac: objects(bind("a", "gone", account))},
		"another account's binding":         {rbac: objects(role("r", widgets), bind("a", "r", accountSubject("shop/db"), group("system:serviceaccounts:shop")))},
		"its groups, and its user name": {
			rbac: objects(role("w", widgets), bind("w", "w", group("system:serviceaccounts:tools")), role("g", gadgets), bind("g", "g", userSubject("system:serviceaccount:tools:db"))),
			want: []string{"ClusterRole/w", "ClusterRoleBinding/w", "ClusterRole/g", "ClusterRoleBinding/g"}},
		"aggregated twice, with one source to spare": {
			rbac: objects(gathering("top", "m"), gathering("middle", "s"), role("source", widgets, gadgets), role("spare", widgets), bind("top", "top", account)),
			want: []string{"ClusterRoleBinding/top", "ClusterRole/top", "ClusterRole/middle", "ClusterRole/source"}},
		"roles that gather one another": {
			rbac: objects(gathering("a", "b"), gathering("b", "a"), role("beneath", widgets), bind("a", "a", account)),
			want: []string{"ClusterRoleBinding/a", "ClusterRole/a", "ClusterRole/beneath"}},
		"other operators' additions to edit": {
			rbac: objects(gathering("edit", "s", gadgets), role("source", gadgets), bind("tools/edit", "edit", account)),
			want: []string{"RoleBinding/edit", "ClusterRole/edit"}},
	} {
		t.Run(name, func(t *testing.T) {
			support := supportOf(t, append(objects(deployment("tools/db", "db", "main a")), c.rbac...), c.going...)
			NewWithT(t).Expect(support).To(ConsistOf(append(c.want, "ServiceAccount/db")))
		})
	}
}
