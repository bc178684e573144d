package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kept"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/recovery"
)

// Options say what to restore, and what to do about a claim that has taken the name.
type Options struct {
	Selection
	// Name, if set, is the name of the one claim that is restored.
	Name string
	// Swap allows deleting a claim that has the name.
	Swap bool
}

// Action is what a restore does with one disk.
type Action string

// The actions.
const (
	// Create makes the claim again.
	Create Action = "create"
	// Swap first deletes the claim that has its name, and keeps that one's disk.
	Swap Action = "swap"
	// Skip leaves the disk, since its claim has come back on another one.
	Skip Action = "skip"
	// Blocked leaves the disk until the user has chosen or mended something.
	Blocked Action = "blocked"
)

// Item is the restore of one disk.
type Item struct {
	*kept.Disk
	Action Action `json:"action"`
	// RestoreAs is the name that the claim gets.
	RestoreAs string `json:"restoreAs"`
	// Detail says what happens, or what is in the way.
	Detail string `json:"detail"`

	// inTheWay is the claim that a swap deletes.
	inTheWay types.UID
}

func (item *Item) target() types.NamespacedName {
	return types.NamespacedName{Namespace: item.Namespace, Name: item.RestoreAs}
}

func (item *Item) set(action Action, format string, args ...any) {
	item.Action, item.Detail = action, fmt.Sprintf(format, args...)
}

// Plan is what a restore will do.
type Plan struct {
	Items []*Item `json:"items"`

	client  *kube.Reader
	sharers kept.Sharers
	// note is shown in place of an empty list.
	note string
}

// NewPlan finds the selected disks, and what it takes to restore each. It changes nothing.
func NewPlan(ctx context.Context, c *kube.Reader, opts Options) (*Plan, error) {
	disks, err := opts.list(ctx, c)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Items: []*Item{}, client: c, note: "No disk is kept in " + where(opts.Namespace) + "."}
	if len(disks) == 0 {
		return plan, plan.explainAbsence(ctx, opts)
	}
	byClaim := map[types.NamespacedName][]*kept.Disk{}
	for _, d := range disks {
		byClaim[d.Name()] = append(byClaim[d.Name()], d)
	}
	for _, d := range disks {
		item := &Item{Disk: d, RestoreAs: cmp.Or(opts.Name, d.Claim)}
		if begun, reserved := d.ReservedFor(); reserved && begun.Namespace == d.Namespace {
			item.RestoreAs = cmp.Or(opts.Name, begun.Name)
		}
		if err := plan.decide(ctx, item, byClaim[d.Name()], opts); err != nil {
			return nil, err
		}
		plan.Items = append(plan.Items, item)
	}
	return plan, nil
}

func where(namespace string) string {
	if namespace == "" {
		return "any namespace"
	}
	return "namespace " + namespace
}

// explainAbsence fails for a claim or a volume that was named, unless an earlier run has restored it.
func (p *Plan) explainAbsence(ctx context.Context, opts Options) error {
	volume := opts.Volume
	if opts.Claim != "" {
		claim, err := readClaim(ctx, p.client, types.NamespacedName{Namespace: opts.Namespace, Name: cmp.Or(opts.Name, opts.Claim)})
		if err != nil {
			return err
		}
		if claim != nil {
			volume = claim.Spec.VolumeName
		}
	}
	pv, err := readVolume(ctx, p.client, volume)
	if pv == nil {
		return cmp.Or(err, opts.notFound())
	}
	v := recovery.NewVolume(pv, nil)
	if v.Unclaimed() || !kept.RestoredAs(pv, v.Claim.NamespacedName) {
		return opts.notFound()
	}
	p.note = fmt.Sprintf("Claim %s is restored already, on volume %s.", v.Claim.NamespacedName, pv.Name)
	return nil
}

// decide sets an item's action. Rivals lists the selected disks of claims that had the same name, its own included.
func (p *Plan) decide(ctx context.Context, item *Item, rivals []*kept.Disk, opts Options) error {
	if item.Claim == "" {
		item.set(Blocked, "neither its record nor its claimRef names a claim")
		return nil
	}
	namespace, err := readNamespace(ctx, p.client, item.Namespace)
	if err != nil {
		return err
	}
	claim, err := readClaim(ctx, p.client, item.target())
	if err != nil {
		return err
	}
	var current *corev1.PersistentVolume
	if claim != nil {
		if current, err = readVolume(ctx, p.client, claim.Spec.VolumeName); err != nil {
			return err
		}
	}
	other, err := p.sharers.Of(ctx, p.client, item.Object)
	if err != nil {
		return err
	}
	isReserved := func(d *kept.Disk) bool {
		_, reserved := d.ReservedFor()
		return reserved
	}
	begun := isReserved(item.Disk)
	// Without this, a second run with --swap would swap the empty disk back in.
	restoredBefore := boundTo(current, claim) && kept.RestoredAs(current, item.target()) && opts.Volume == ""
	switch {
	case !begun && restoredBefore:
		item.set(Skip, "the claim was restored on volume %s; to have this one instead: belay restore pv/%s --swap", current.Name, item.Volume)
	case !begun && slices.ContainsFunc(rivals, isReserved):
		item.set(Skip, "the claim is being restored on another volume")
	case !begun && len(rivals) > 1:
		item.set(Blocked, "%d disks are kept for this claim, so choose one: belay restore pv/%s", len(rivals), item.Volume)
	case item.Object.DeletionTimestamp != nil:
		item.set(Blocked, "the volume is being deleted, and Kubernetes binds no such volume")
	case other != nil:
		item.set(Blocked, "%s", sharedWith(other))
	case namespace == nil:
		item.set(Create, "create namespace %s, and claim %s on this volume", item.Namespace, item.RestoreAs)
	case namespace.DeletionTimestamp != nil:
		item.set(Blocked, "its namespace is still being deleted; run this again when it has gone, or see: belay why ns/%s", item.Namespace)
	case claim == nil || claim.Spec.VolumeName == item.Volume:
		item.set(Create, "create claim %s on this volume", item.RestoreAs)
	case !opts.Swap:
		item.set(Blocked, "a new claim has the name %[1]s; take its place, and keep its disk too: belay restore pv/%[2]s --swap; or: belay restore pv/%[2]s --name NEW-NAME", item.RestoreAs, item.Volume)
	default:
		return p.decideSwap(ctx, item, claim)
	}
	return nil
}

func (p *Plan) decideSwap(ctx context.Context, item *Item, claim *corev1.PersistentVolumeClaim) error {
	users, err := podsUsing(ctx, p.client, claim)
	item.inTheWay = claim.UID
	switch {
	case len(users) > 0:
		item.set(Blocked, "%s", inUse(claim, users))
	case claim.Spec.VolumeName == "":
		item.set(Swap, "delete the new claim %s, which has no volume yet, and create it again on this volume", claim.Name)
	default:
		item.set(Swap, "delete the new claim %s, keep its volume %s, and create the claim again on this volume", claim.Name, claim.Spec.VolumeName)
	}
	return err
}

// podsUsing lists the Pods that name a claim. One that has finished counts too, since it can keep the claim from going.
func podsUsing(ctx context.Context, c *kube.Reader, claim *corev1.PersistentVolumeClaim) (names []string, _ error) {
	kind, _ := c.Kind(schema.GroupKind{Kind: "Pod"})
	pods, err := kube.ListJSON[corev1.Pod](ctx, c, kind, claim.Namespace)
	for _, pod := range pods {
		if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			named := v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
			ephemeral := v.Ephemeral != nil && pod.Name+"-"+v.Name == claim.Name
			return named || ephemeral
		}) {
			names = append(names, pod.Name)
		}
	}
	return names, err
}

func sharedWith(other *recovery.Volume) string {
	return other.AsSharer() + "; a restore would let two claims write to one disk"
}

func inUse(claim *corev1.PersistentVolumeClaim, pods []string) string {
	const named = 3
	return fmt.Sprintf("the new claim %s is used by %s (%s); scale the workload to zero first, or restore with --name",
		claim.Name, display.Count(len(pods), "Pod", "Pods"), strings.Join(pods[:min(len(pods), named)], ", "))
}

// Count is the number of items with one of the actions.
func (p *Plan) Count(actions ...Action) (n int) {
	for _, item := range p.Items {
		if slices.Contains(actions, item.Action) {
			n++
		}
	}
	return n
}

// Print shows the disks, and what will be done with each.
func (p *Plan) Print(out *display.Printer) {
	if len(p.Items) == 0 {
		out.Linef("%s", p.note)
		return
	}
	var disks []*kept.Disk
	for _, item := range p.Items {
		disks = append(disks, item.Disk)
	}
	printDisks(out, disks)
	styles := map[Action]display.Style{Swap: display.Yellow, Blocked: display.Red, Skip: display.Faint}
	prefixes := map[Action]string{Blocked: "can't be restored yet: ", Skip: "left as it is: "}
	for _, item := range p.Items {
		out.Line(styles[item.Action].Text("%s (%s): %s%s", item.Name(), item.Volume, prefixes[item.Action], item.Detail))
		if r := item.Record; r.Claim.AnnotationsCut || r.Claim.LabelsCut || r.Namespace.AnnotationsCut || r.Namespace.LabelsCut {
			out.Line(display.Yellow.Text("  some labels or annotations were too large to record, and don't come back"))
		}
	}
}
