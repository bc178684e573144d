package recovery

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/v1alpha1"
)

const day = 24 * time.Hour

var (
	key   = Key("this installation")
	keep  = map[string]string{v1alpha1.AnnotationKeep: "true"}
	start = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
)

// scene is one volume with its claim, on which decisions are carried out as the controller does.
type scene struct {
	policies  []v1alpha1.RecoveryPolicy
	pv        *corev1.PersistentVolume
	claim     *corev1.PersistentVolumeClaim
	namespace *corev1.Namespace
	now       time.Time
}

func policyNamed(name string, keepFor time.Duration) v1alpha1.RecoveryPolicy {
	return v1alpha1.RecoveryPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Finalizers: []string{v1alpha1.FinalizerPolicy}},
		Spec:       v1alpha1.RecoveryPolicySpec{KeepFor: &metav1.Duration{Duration: keepFor}},
	}
}

// newlyBound is a volume that Belay has not seen yet.
func newlyBound() *scene {
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	return &scene{
		policies: []v1alpha1.RecoveryPolicy{policyNamed("day", day)}, now: start,
		namespace: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", UID: "namespace", Labels: map[string]string{"team": "shop"}}},
		claim: &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data-db-0", UID: "claim", Labels: map[string]string{"app": "db"}},
			Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "disk", Resources: corev1.VolumeResourceRequirements{Requests: size}},
		},
		pv: &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "disk", UID: "volume", Annotations: map[string]string{}},
			Spec: corev1.PersistentVolumeSpec{
				Capacity: size, StorageClassName: "fast", PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
				ClaimRef: &corev1.ObjectReference{Namespace: "shop", Name: "data-db-0", UID: "claim"},
			},
			Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
		},
	}
}

func (s *scene) decide() Decision {
	var claim *Claim
	if s.claim != nil {
		claim = NewClaim(s.claim)
	}
	set := NewSet(s.policies)
	return set.Decide(NewVolume(s.pv, key), claim, NewNamespace(s.namespace), s.now)
}

// settle carries out Retain and Amend, and returns the decision that follows.
func (s *scene) settle() Decision {
	d := s.decide()
	var record *Record
	switch d.Action {
	case Retain:
		record = NewRecord(s.pv, s.claim, s.namespace)
	case Amend:
		record, _ = ReadRecord(s.pv)
		record.Amend(NewVolume(s.pv, key), d.Terms)
	default:
		return d
	}
	record.Terms = d.Terms
	s.pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	s.pv.Annotations[v1alpha1.AnnotationRecoveryRecord], s.pv.Annotations[v1alpha1.AnnotationRecoverySeal] = record.Encode(), key.Seal(record.Encode())
	return s.decide()
}

func (s *scene) release() {
	s.claim, s.pv.Status = nil, corev1.PersistentVolumeStatus{Phase: corev1.VolumeReleased, LastPhaseTransitionTime: new(metav1.NewTime(s.now))}
}

func (s *scene) reinstall() {
	s.pv.Annotations[v1alpha1.AnnotationRecoverySeal] = Key("another").Seal(s.pv.Annotations[v1alpha1.AnnotationRecoveryRecord])
}

func retained() *scene {
	s := newlyBound()
	s.settle()
	return s
}

func released() *scene {
	s := retained()
	s.release()
	s.settle()
	return s
}

func (s *scene) ownedByPod(name string) {
	s.claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: name, Controller: new(true)}}
}

func selecting(key, value string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
}

func TestWhichVolumesAreSetToRetain(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*scene)
		want Action
	}{
		"a bound one":                   {func(*scene) {}, Retain},
		"one that is still being bound": {func(s *scene) { s.pv.Status.Phase, s.claim.Spec.VolumeName = corev1.VolumePending, "" }, Retain},
		"one whose claim is going":      {func(s *scene) { s.claim.DeletionTimestamp = new(metav1.Now()) }, Retain},
		"one in a scale-down":           {func(s *scene) { s.ownedByPod("db-0") }, Retain},
		"one that all selectors match": {func(s *scene) {
			s.policies[0].Spec = v1alpha1.RecoveryPolicySpec{Selector: selecting("app", "db"), NamespaceSelector: selecting("team", "shop"), StorageClassNames: []string{"fast"}}
		}, Retain},
		"a backup's copy that is set to Delete": {func(s *scene) { s.pv.Annotations[v1alpha1.AnnotationRecoveryRecord] = "{" }, Retain},

		"not an ephemeral one":         {func(s *scene) { s.ownedByPod("data") }, None},
		"not one that is Retain":       {func(s *scene) { s.pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain }, None},
		"not one that is released":     {(*scene).release, None},
		"not one that is going":        {func(s *scene) { s.pv.DeletionTimestamp = new(metav1.Now()) }, None},
		"not for a namesake":           {func(s *scene) { s.claim.UID = "another" }, None},
		"not for other labels":         {func(s *scene) { s.policies[0].Spec.Selector = selecting("app", "d") }, None},
		"not in other namespaces":      {func(s *scene) { s.policies[0].Spec.NamespaceSelector = selecting("app", "db") }, None},
		"not of other classes":         {func(s *scene) { s.policies[0].Spec.StorageClassNames = []string{"slow"} }, None},
		"not in Audit mode":            {func(s *scene) { s.policies[0].Spec.Mode = v1alpha1.ModeAudit }, None},
		"not before the finalizer":     {func(s *scene) { s.policies[0].Finalizers = nil }, None},
		"not under an invalid keepFor": {func(s *scene) { s.policies[0].Spec.KeepFor.Duration = 0 }, None},
	} {
		s := newlyBound()
		c.edit(s)
		NewWithT(t).Expect(s.decide().Action).To(Equal(c.want), name)
		NewWithT(t).Expect(s.settle().Action).To(Equal(None), name+": one write is enough")
	}
}

func TestWhatBecomesOfABoundVolume(t *testing.T) {
	for name, c := range map[string]struct {
		edit    func(*scene)
		want    Action
		reclaim corev1.PersistentVolumeReclaimPolicy
	}{
		"at rest":               {func(*scene) {}, None, ""},
		"Kubernetes' own keys":  {func(s *scene) { s.claim.Annotations = map[string]string{"pv.kubernetes.io/bind-completed": "yes"} }, None, ""},
		"a new label":           {func(s *scene) { s.claim.Labels["tier"] = "1" }, Retain, ""},
		"a new namespace label": {func(s *scene) { s.namespace.Labels["tier"] = "1" }, Retain, ""},
		"a larger size": {func(s *scene) {
			s.claim.Spec.Resources.Requests = corev1.ResourceList{"storage": resource.MustParse("2Gi")}
		}, Retain, ""},
		"set back to Delete":                              {func(s *scene) { s.pv.Spec.PersistentVolumeReclaimPolicy = "Delete" }, Retain, ""},
		"a Pod takes it over":                             {func(s *scene) { s.ownedByPod("data") }, Retain, ""},
		"the policy goes":                                 {func(s *scene) { s.policies = nil }, GiveBack, "Delete"},
		"the policy only audits":                          {func(s *scene) { s.policies[0].Spec.Mode = v1alpha1.ModeAudit }, GiveBack, "Delete"},
		"the policy goes, but the volume is to be kept":   {func(s *scene) { s.policies, s.pv.Annotations[v1alpha1.AnnotationKeep] = nil, "true" }, GiveBack, "Retain"},
		"the policy goes, but the claim is to be kept":    {func(s *scene) { s.policies, s.claim.Annotations = nil, keep }, GiveBack, "Retain"},
		"another installation's":                          {(*scene).reinstall, Retain, ""},
		"another installation's, which no policy selects": {func(s *scene) { s.reinstall(); s.policies = nil }, None, ""},
		"a record that was written for another volume":    {func(s *scene) { s.pv.UID = "copy" }, None, ""},
		"the policy goes with the claim":                  {func(s *scene) { s.policies, s.claim.DeletionTimestamp = nil, new(metav1.Now()) }, None, ""},
		"the policy goes with the namespace":              {func(s *scene) { s.policies, s.namespace.DeletionTimestamp = nil, new(metav1.Now()) }, None, ""},
		"the policy goes just after the claim":            {func(s *scene) { s.policies, s.claim = nil, nil }, None, ""},
		"the policy goes, and the record is a copy":       {func(s *scene) { s.policies, s.pv.UID = nil, "copy" }, None, ""},
		"a new policy is about to take over":              {func(s *scene) { s.policies[0].UID, s.policies[0].Finalizers = "new", nil }, None, ""},
	} {
		s := retained()
		c.edit(s)
		NewWithT(t).Expect(s.decide()).To(And(HaveField("Action", c.want), HaveField("Reclaim", c.reclaim)), name)
	}
}

func TestADiskExpiresOnlyAfterItsWholeTime(t *testing.T) {
	g, s := NewWithT(t), released()
	s.now = start.Add(day)
	g.Expect(s.decide()).To(And(HaveField("State", Kept), HaveField("Action", None), HaveField("Until", start.Add(day+time.Second))))
	s.now = s.now.Add(time.Second)
	g.Expect(s.decide().Action).To(Equal(Expire))
}

func TestWhatNeverExpires(t *testing.T) {
	edit := func(s *scene, old, replacement string) {
		s.pv.Annotations[v1alpha1.AnnotationRecoveryRecord] = strings.Replace(s.pv.Annotations[v1alpha1.AnnotationRecoveryRecord], old, replacement, 1)
	}
	for name, c := range map[string]struct {
		edit  func(*scene)
		fault error
	}{
		"an edited record":         {func(s *scene) { edit(s, "2030", "2020") }, ErrUnsealed},
		"a record with no seal":    {func(s *scene) { delete(s.pv.Annotations, v1alpha1.AnnotationRecoverySeal) }, ErrUnsealed},
		"a cut record":             {func(s *scene) { edit(s, "}", "") }, ErrDamaged},
		"a later version":          {func(s *scene) { edit(s, `"v":1`, `"v":2`) }, ErrDamaged},
		"a copied record":          {func(s *scene) { s.pv.UID = "copy" }, ErrCopied},
		"another claim's volume":   {func(s *scene) { s.pv.Spec.ClaimRef.Name, s.pv.Spec.ClaimRef.UID = "other", "other" }, ErrOutdated},
		"another installation's":   {(*scene).reinstall, ErrUnsealed},
		"one to be kept":           {func(s *scene) { s.pv.Annotations[v1alpha1.AnnotationKeep] = "true" }, nil},
		"one being restored":       {func(s *scene) { s.pv.Spec.ClaimRef.UID = "" }, nil},
		"one being deleted":        {func(s *scene) { s.pv.DeletionTimestamp = new(metav1.Now()) }, nil},
		"one whose policy went":    {func(s *scene) { s.policies = nil }, nil},
		"one under Audit mode":     {func(s *scene) { s.policies[0].Spec.Mode = v1alpha1.ModeAudit }, nil},
		"one under a new namesake": {func(s *scene) { s.policies[0].UID = "new" }, nil},
		"one that a claim asks for": {func(s *scene) {
			s.claim = newlyBound().claim
			s.claim.UID = "new"
		}, nil},
	} {
		g, s := NewWithT(t), released()
		c.edit(s)
		for range 3 {
			s.now = s.now.Add(10 * day)
			d := s.settle()
			g.Expect(d).To(And(HaveField("State", Kept), HaveField("Action", None), HaveField("Until", BeZero()), HaveField("Reason", Not(BeEmpty()))), name)
			g.Expect(fmt.Sprint(d.Fault)).To(Equal(fmt.Sprint(c.fault)), name)
		}
	}
}

func TestAClaimsKeepAnnotationCarriesOver(t *testing.T) {
	for name, c := range map[string]struct {
		onClaim  map[string]string
		onVolume string
		want     Action
	}{
		"it does":                       {keep, "", None},
		"from huge metadata too":        {map[string]string{v1alpha1.AnnotationKeep: "true", "a": strings.Repeat("<", 99<<10), "b": strings.Repeat("<", 99<<10)}, "", None},
		"unless the volume's overrides": {keep, "false", Expire},
		"but Helm's policy doesn't":     {map[string]string{v1alpha1.AnnotationHelmPolicy: "keep"}, "", Expire},
	} {
		s := newlyBound()
		s.claim.Annotations, s.pv.Annotations[v1alpha1.AnnotationKeep] = c.onClaim, c.onVolume
		s.settle()
		s.release()
		s.settle()
		s.now = start.Add(10 * day)
		NewWithT(t).Expect(s.settle().Action).To(Equal(c.want), name)
	}
}

func TestWhichDeletedVolumesGetASuccessor(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*scene)
		want bool
	}{
		"a kept one":                    {func(*scene) {}, true},
		"not one that is kept for good": {func(s *scene) { s.pv.Annotations[v1alpha1.AnnotationKeep] = "true" }, false},
		"not one that was made by hand": {func(s *scene) { delete(s.pv.Annotations, annotationProvisioner) }, false},
		"not one that has expired":      {func(s *scene) { s.pv.Spec.PersistentVolumeReclaimPolicy = "Delete" }, false},
		"not one whose policy has gone": {func(s *scene) { s.policies = nil }, false},
		"not one with a foreign record": {(*scene).reinstall, false},
	} {
		s := released()
		s.pv.Annotations[annotationProvisioner] = "example.com/disks"
		c.edit(s)
		set := NewSet(s.policies)
		NewWithT(t).Expect(set.NeedsSuccessor(NewVolume(s.pv, key))).To(Equal(c.want), name)
	}
}

func TestSuccessorsKeepTheFirstVolumesTime(t *testing.T) {
	g, s := NewWithT(t), released()
	for i := range 3 {
		s.now = s.now.Add(time.Hour)
		successor, err := NewSuccessor(s.pv, key)
		g.Expect(err).NotTo(HaveOccurred())
		s.pv, successor.UID = successor, types.UID(fmt.Sprint("successor-", i))
		s.release()
		g.Expect(s.settle()).To(And(HaveField("Action", None), HaveField("Until", start.Add(day+time.Second))))
	}
	g.Expect(s.decide().LeftByServer(NewVolume(s.pv, key), start.Add(day))).To(Equal(time.Second))
	s.pv.UID = "from a backup"
	g.Expect(s.decide().Fault).To(MatchError(ErrCopied))
}

func TestOverlappingPoliciesAddUp(t *testing.T) {
	g, s := NewWithT(t), released()
	kept := func() time.Duration { return s.settle().Until.Sub(start).Truncate(time.Hour) }
	s.policies = append(s.policies, policyNamed("hour", time.Hour), policyNamed("week", 7*day))
	g.Expect(kept()).To(Equal(7*day), "a later policy lengthens the time")
	s.policies = s.policies[:2]
	g.Expect(kept()).To(Equal(7*day), "removing it doesn't shorten the time")

	s = released()
	s.policies[0].Spec.KeepFor.Duration = 2 * time.Hour
	g.Expect(kept()).To(Equal(day), "a shorter keepFor doesn't take back what was promised")
	s.policies[0].Spec.KeepFor.Duration = 2 * day
	g.Expect(kept()).To(Equal(2*day), "a longer one applies")
}

func TestTheTimeBeginsAgain(t *testing.T) {
	for name, edit := range map[string]func(*scene){
		"after Audit mode": func(s *scene) {
			s.policies[0].Spec.Mode = v1alpha1.ModeAudit
			s.settle()
			s.policies[0].Spec.Mode = v1alpha1.ModeEnforce
		},
		"after a restore and a delete that Belay missed": func(s *scene) { s.pv.Spec.ClaimRef.UID = "restored" },
	} {
		s := released()
		s.now = start.Add(10 * day)
		edit(s)
		NewWithT(t).Expect(s.settle().Until).To(BeTemporally(">", s.now.Add(day)), name)
	}
}

func TestOneWrongClockNeverShortensTheTime(t *testing.T) {
	const year = 365 * day
	skews := []time.Duration{-year, -time.Hour, 0, time.Hour, year}
	for _, atRelease := range skews {
		for _, later := range skews {
			for _, elapsed := range []time.Duration{0, time.Hour, day - time.Second} {
				for _, belayIsWrong := range []bool{true, false} {
					belay, server := [2]time.Duration{atRelease, later}, [2]time.Duration{}
					if !belayIsWrong {
						belay, server = server, belay
					}
					s := retained()
					s.now = start.Add(server[0])
					s.release()
					s.now = start.Add(belay[0])
					s.settle()
					s.now = start.Add(elapsed + belay[1])
					d := s.settle()
					destroyed := d.Action == Expire && d.LeftByServer(NewVolume(s.pv, key), start.Add(elapsed+server[1])) == 0
					NewWithT(t).Expect(destroyed).To(BeFalse(), "Belay's skews %v, the server's %v, after %s", belay, server, elapsed)
				}
			}
		}
	}
}

func TestATimeFromTheFutureDoesNotKeepADiskForYears(t *testing.T) {
	s := retained()
	s.release()
	s.now = start.Add(1000 * day)
	s.settle()
	s.now = start
	NewWithT(t).Expect(s.settle().Until).To(Equal(start.Add(day + time.Second)))
}

func TestHugeMetadataStillFitsOnTheVolume(t *testing.T) {
	g, s := NewWithT(t), newlyBound()
	s.claim.Annotations = map[string]string{"small": "kept", "huge": strings.Repeat("<", 250<<10)}
	for i := range 5000 {
		s.namespace.Labels[fmt.Sprint("example.com/label-", i)] = strings.Repeat("x", 60)
	}
	g.Expect(s.settle().Action).To(Equal(None))
	g.Expect(validation.ValidateAnnotationsSize(s.pv.Annotations)).To(Succeed())
	record, _ := ReadRecord(s.pv)
	g.Expect(record.NewClaim(s.pv, "data").Annotations).To(Equal(map[string]string{"small": "kept"}))
	s.release()
	g.Expect(s.settle().Reason).To(ContainSubstring("may have been protected"))
}

func TestACachedVolumeIsSmallWhateverItsRecordHolds(t *testing.T) {
	s := newlyBound()
	s.claim.Annotations = map[string]string{"example.com/note": strings.Repeat("x", 2000)}
	for _, label := range []string{"name", "instance", "component", "managed-by"} {
		s.claim.Labels["app.kubernetes.io/"+label] = "postgresql"
	}
	s.settle()
	s.release()
	s.settle()
	heap := func() int {
		var stats runtime.MemStats
		// The second collection empties the pools that earlier tests have filled.
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	volumes, before := make([]*Volume, 2000), heap()
	for i := range volumes {
		volumes[i] = NewVolume(s.pv, key)
	}
	each := (heap() - before) / len(volumes)
	runtime.KeepAlive(volumes)
	t.Logf("%d bytes for each volume", each)
	NewWithT(t).Expect(each).To(And(BeNumerically(">", 0), BeNumerically("<", 1200)))
}

func TestWhichRequestsKeepADisk(t *testing.T) {
	managed := func(manager, field string) func(*scene) {
		return func(s *scene) {
			fields := &metav1.FieldsV1{}
			NewWithT(t).Expect(fields.UnmarshalJSON(fmt.Appendf(nil, `{"f:spec":{"f:%s":{}}}`, field))).To(Succeed())
			s.pv.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: fields}}
		}
	}
	const reclaim = "persistentVolumeReclaimPolicy"
	capital := map[string]string{v1alpha1.AnnotationKeep: "True"}
	for name, c := range map[string]struct {
		edit            func(*scene)
		kept, successor bool
	}{
		"the claim's annotation":  {func(s *scene) { s.claim.Annotations = capital }, true, true},
		"the claim's label":       {func(s *scene) { s.claim.Labels = capital }, true, true},
		"the volume's annotation": {func(s *scene) { s.pv.Annotations[v1alpha1.AnnotationKeep] = "TRUE" }, true, false},
		"the volume's label":      {func(s *scene) { s.pv.Labels = capital }, true, false},
		"an applied Retain":       {managed("kubectl", reclaim), true, false},
		"not Belay's own Retain":  {managed("belay", reclaim), false, true},
		"not another field":       {managed("kubectl", "capacity"), false, true},
		"not a Retain that was taken back": {func(s *scene) {
			managed("kubectl", reclaim)(s)
			s.pv.Annotations[v1alpha1.AnnotationKeep] = "False"
		}, false, true},
	} {
		g, s := NewWithT(t), retained()
		s.pv.Annotations[annotationProvisioner] = "example.com/disks"
		c.edit(s)
		s.settle()
		s.release()
		s.settle()
		s.now = start.Add(10 * day)
		g.Expect(s.decide().Action != Expire).To(Equal(c.kept), name)
		set := NewSet(s.policies)
		g.Expect(set.NeedsSuccessor(NewVolume(s.pv, key))).To(Equal(c.successor), name)
	}
}

func TestWhichVolumesShareADisk(t *testing.T) {
	volume := func(uid types.UID, path, node string) *Volume {
		pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{UID: uid}}
		pv.Spec.Local = &corev1.LocalVolumeSource{Path: path}
		if node != "" {
			pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
			}}}}
		}
		return NewVolume(pv, key)
	}
	for name, c := range map[string]struct {
		other *Volume
		want  bool
	}{
		"the same path and node": {volume("b", "/mnt/ssd", "one"), true},
		"with a trailing slash":  {volume("b", "/mnt/ssd/", "one"), true},
		"on any node":            {volume("b", "/mnt/ssd", ""), true},
		"not on another node":    {volume("b", "/mnt/ssd", "two"), false},
		"not another path":       {volume("b", "/mnt/hdd", "one"), false},
		"not itself":             {volume("a", "/mnt/ssd", "one"), false},
	} {
		NewWithT(t).Expect(volume("a", "/mnt/ssd", "one").SharesDisk(c.other)).To(Equal(c.want), name)
	}
}
