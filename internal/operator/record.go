package operator

import (
	"bytes"
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"belay.dev/belay/policy/object"
)

var (
	kindJob           = schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"}
	kindCronJob       = schema.GroupKind{Group: batchv1.GroupName, Kind: "CronJob"}
	kindLease         = schema.GroupKind{Group: coordinationv1.GroupName, Kind: "Lease"}
	kindPriorityClass = schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}

	// workloadKinds are those that an operator is installed as.
	workloadKinds = []schema.GroupKind{object.KindDeployment, object.KindStatefulSet, object.KindDaemonSet}
	rbacKinds     = []schema.GroupKind{object.KindClusterRole, object.KindRole, object.KindClusterRoleBinding, object.KindRoleBinding}
)

func hasTemplate(kind schema.GroupKind) bool {
	return slices.Contains(workloadKinds, kind) || slices.Contains([]schema.GroupKind{object.KindPod, object.KindReplicaSet, kindJob, kindCronJob}, kind)
}

// Record is an object's metadata, with the few fields of its body that this package reads.
type Record struct {
	*object.Object
	// Template is set for a workload or a Pod.
	Template *Template

	// rules are those of a role.
	rules []rbacv1.PolicyRule
	// selectors choose the Pods of a Service or a NetworkPolicy, or the sources of an aggregated ClusterRole.
	selectors []labels.Selector
	binding   *binding
	// holder is the identity that holds a Lease.
	holder string
}

type binding struct {
	role     object.Ref
	subjects []subject
}

// Template describes a workload's Pods.
type Template struct {
	Account Account
	Labels  labels.Set
	// Wanted and Ready count Pods.
	Wanted, Ready int32

	programs []program
	// mounts are the Secrets, ConfigMaps and claims that the Pods name.
	mounts         []mount
	claimTemplates []string
	priorityClass  string
	// changed is about when the workload was last changed by whoever writes its containers. It is zero if its spec has never changed.
	changed time.Time
	// electsLeader says that a container has a flag that turns leader election on.
	electsLeader bool
	// finished says that this is a Pod that will not run again.
	finished bool
}

// program is what one container runs. It may call itself by the container, the image or the command.
type program struct {
	container, image, command string
	// repository is the whole image without its version, and subcommand the first argument that is no flag.
	repository, subcommand string
}

func programOf(c *corev1.Container) program {
	folder, file := path.Split(c.Image)
	image, _, _ := strings.Cut(file, "@")
	image, _, _ = strings.Cut(image, ":")
	p := program{container: c.Name, repository: folder + image}
	p.image = p.repository[len(folder):]
	arguments := c.Args
	if len(c.Command) > 0 {
		p.command = strings.ToLower(path.Base(c.Command[0]))
		arguments = slices.Concat(c.Command[1:], c.Args)
	}
	if len(arguments) > 0 && !strings.HasPrefix(arguments[0], "-") {
		p.subcommand = arguments[0]
	}
	return p
}

type mount struct {
	kind *schema.GroupKind
	name string
}

// NewRecord trims a typed object. It is nil for a kind that this package has no use for.
func NewRecord(whole runtime.Object) *Record {
	switch o := whole.(type) {
	case *appsv1.Deployment:
		return workloadRecord(object.KindDeployment, &o.ObjectMeta, &o.Spec.Template, ptr.Deref(o.Spec.Replicas, 1), o.Status.ReadyReplicas)
	case *appsv1.ReplicaSet:
		return workloadRecord(object.KindReplicaSet, &o.ObjectMeta, &o.Spec.Template, ptr.Deref(o.Spec.Replicas, 1), o.Status.ReadyReplicas)
	case *appsv1.DaemonSet:
		return workloadRecord(object.KindDaemonSet, &o.ObjectMeta, &o.Spec.Template, 1, o.Status.NumberReady)
	case *appsv1.StatefulSet:
		r := workloadRecord(object.KindStatefulSet, &o.ObjectMeta, &o.Spec.Template, ptr.Deref(o.Spec.Replicas, 1), o.Status.ReadyReplicas)
		for _, claim := range o.Spec.VolumeClaimTemplates {
			r.Template.claimTemplates = append(r.Template.claimTemplates, claim.Name)
		}
		return r
	case *batchv1.Job:
		return workloadRecord(kindJob, &o.ObjectMeta, &o.Spec.Template, 1, ptr.Deref(o.Status.Ready, 0))
	case *batchv1.CronJob:
		return workloadRecord(kindCronJob, &o.ObjectMeta, &o.Spec.JobTemplate.Spec.Template, 1, 0)
	case *corev1.Pod:
		return podRecord(o)
	case *rbacv1.Role:
		return &Record{Object: metadata(object.KindRole, &o.ObjectMeta), rules: o.Rules}
	case *rbacv1.ClusterRole:
		r := &Record{Object: metadata(object.KindClusterRole, &o.ObjectMeta), rules: o.Rules}
		if o.AggregationRule != nil {
			r.selectors = compileSelectors(o.AggregationRule.ClusterRoleSelectors...)
		}
		return r
	case *rbacv1.RoleBinding:
		return bindingRecord(object.KindRoleBinding, &o.ObjectMeta, o.RoleRef, o.Subjects)
	case *rbacv1.ClusterRoleBinding:
		return bindingRecord(object.KindClusterRoleBinding, &o.ObjectMeta, o.RoleRef, o.Subjects)
	case *corev1.Service:
		r := &Record{Object: metadata(object.KindService, &o.ObjectMeta)}
		if len(o.Spec.Selector) > 0 {
			r.selectors = []labels.Selector{labels.SelectorFromSet(o.Spec.Selector)}
		}
		return r
	case *networkingv1.NetworkPolicy:
		return &Record{Object: metadata(object.KindNetworkPolicy, &o.ObjectMeta), selectors: compileSelectors(o.Spec.PodSelector)}
	case *coordinationv1.Lease:
		return &Record{Object: metadata(kindLease, &o.ObjectMeta), holder: ptr.Deref(o.Spec.HolderIdentity, "")}
	case *corev1.PersistentVolumeClaim:
		return &Record{Object: metadata(object.KindClaim, &o.ObjectMeta)}
	case *corev1.ServiceAccount:
		return &Record{Object: metadata(object.KindServiceAccount, &o.ObjectMeta)}
	}
	return nil
}

func metadata(kind schema.GroupKind, m *metav1.ObjectMeta) *object.Object {
	o := object.NewObject(kind, m)
	o.Annotations = shortAnnotations(o.Annotations)
	return o
}

// shortAnnotations drops those that are copies of the whole object.
func shortAnnotations(all map[string]string) map[string]string {
	const longest = 512
	short := maps.Clone(all)
	maps.DeleteFunc(short, func(key, value string) bool { return len(value) > longest || key == corev1.LastAppliedConfigAnnotation })
	return short
}

func compileSelectors(written ...metav1.LabelSelector) []labels.Selector {
	var selectors []labels.Selector
	for i := range written {
		if selector, err := metav1.LabelSelectorAsSelector(&written[i]); err == nil {
			selectors = append(selectors, selector)
		}
	}
	return selectors
}

func (r *Record) selects(set labels.Set) bool {
	return slices.ContainsFunc(r.selectors, func(s labels.Selector) bool { return s.Matches(set) })
}

func bindingRecord(kind schema.GroupKind, m *metav1.ObjectMeta, role rbacv1.RoleRef, subjects []rbacv1.Subject) *Record {
	b := &binding{role: object.Ref{Kind: object.KindClusterRole, Name: role.Name}}
	if role.Kind == object.KindRole.Kind {
		b.role.Kind, b.role.Namespace = object.KindRole, m.Namespace
	}
	for _, s := range subjects {
		b.subjects = append(b.subjects, subjectOf(s, m.Namespace))
	}
	return &Record{Object: metadata(kind, m), binding: b}
}

func podRecord(pod *corev1.Pod) *Record {
	r := workloadRecord(object.KindPod, &pod.ObjectMeta, &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, 1, 0)
	r.Template.finished = pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			r.Template.Ready = 1
		}
	}
	return r
}

func workloadRecord(kind schema.GroupKind, m *metav1.ObjectMeta, pod *corev1.PodTemplateSpec, wanted, ready int32) *Record {
	t := &Template{
		Account: Account{m.Namespace, cmp.Or(pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount, defaultAccount)},
		Labels:  pod.Labels, Wanted: wanted, Ready: ready,
		mounts: mountsOf(&pod.Spec), priorityClass: pod.Spec.PriorityClassName,
	}
	for _, entry := range m.ManagedFields {
		if m.Generation > 1 && writesContainers(entry) && entry.Time != nil && entry.Time.After(t.changed) {
			t.changed = entry.Time.Time
		}
	}
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		t.programs = append(t.programs, programOf(c))
		t.electsLeader = t.electsLeader || slices.ContainsFunc(slices.Concat(c.Command, c.Args), turnsOnLeaderElection)
	}
	return &Record{Object: metadata(kind, m), Template: t}
}

// writesContainers tells an installer from someone who has only restarted, scaled or labelled a workload.
func writesContainers(entry metav1.ManagedFieldsEntry) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:containers"`))
}

func turnsOnLeaderElection(argument string) bool {
	flag := strings.TrimSuffix(strings.TrimLeft(argument, "-"), "=true")
	return slices.Contains([]string{"leader-elect", "leader-election", "enable-leader-election"}, flag)
}

func mountsOf(pod *corev1.PodSpec) []mount {
	var mounts []mount
	add := func(kind *schema.GroupKind, name string) {
		if m := (mount{kind, name}); name != "" && !slices.Contains(mounts, m) {
			mounts = append(mounts, m)
		}
	}
	secret, configMap := &object.KindSecret, &object.KindConfigMap
	for _, pull := range pod.ImagePullSecrets {
		add(secret, pull.Name)
	}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, variable := range c.Env {
			switch from := variable.ValueFrom; {
			case from == nil:
			case from.SecretKeyRef != nil:
				add(secret, from.SecretKeyRef.Name)
			case from.ConfigMapKeyRef != nil:
				add(configMap, from.ConfigMapKeyRef.Name)
			}
		}
		for _, from := range c.EnvFrom {
			switch {
			case from.SecretRef != nil:
				add(secret, from.SecretRef.Name)
			case from.ConfigMapRef != nil:
				add(configMap, from.ConfigMapRef.Name)
			}
		}
	}
	for _, v := range pod.Volumes {
		switch {
		case v.Secret != nil:
			add(secret, v.Secret.SecretName)
		case v.ConfigMap != nil:
			add(configMap, v.ConfigMap.Name)
		case v.PersistentVolumeClaim != nil:
			add(&object.KindClaim, v.PersistentVolumeClaim.ClaimName)
		case v.CSI != nil && v.CSI.NodePublishSecretRef != nil:
			add(secret, v.CSI.NodePublishSecretRef.Name)
		case v.Projected != nil:
			for _, from := range v.Projected.Sources {
				switch {
				case from.Secret != nil:
					add(secret, from.Secret.Name)
				case from.ConfigMap != nil:
					add(configMap, from.ConfigMap.Name)
				}
			}
		}
	}
	return mounts
}

// WorkloadOf names what a Pod was made for. It is zero for a Pod without a controller.
func WorkloadOf(pod *object.Object) object.Ref {
	owner := metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: pod.OwnerReferences})
	if owner == nil {
		return object.Ref{}
	}
	ref := object.Ref{Kind: object.ReferenceKind(*owner), Namespace: pod.Namespace, Name: owner.Name}
	if hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; ref.Kind == object.KindReplicaSet && hash != "" {
		ref.Kind, ref.Name = object.KindDeployment, strings.TrimSuffix(owner.Name, "-"+hash)
	}
	return ref
}

// LoosePods keeps the running Pods that none of the workloads stands for, those that are ready first. An
// operator's Pod outlives its Deployment while a teardown holds it, or after an orphaning delete.
func LoosePods(pods, workloads []*Record) []*Record {
	if len(pods) == 0 {
		return nil
	}
	exists := map[object.Ref]bool{}
	for _, w := range workloads {
		exists[w.Ref] = true
	}
	loose := slices.DeleteFunc(slices.Clone(pods), func(pod *Record) bool {
		owner := WorkloadOf(pod.Object)
		return pod.Template.finished || exists[owner] || owner.Kind == kindJob
	})
	slices.SortStableFunc(loose, func(a, b *Record) int { return cmp.Compare(b.Template.Ready, a.Template.Ready) })
	return loose
}
