// Package restore brings deleted claims back on the disks that Belay has kept, and purges such disks.
//
// It keeps no state of its own. Each step looks at the cluster afresh, so it can be interrupted and run again.
package restore

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kept"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// Selection says which kept disks a command is about. Its empty fields select all.
type Selection struct {
	Namespace, Claim, Volume string
}

func (s Selection) list(ctx context.Context, c *kube.Reader) ([]*kept.Disk, error) {
	return kept.List(ctx, c, s.Namespace, func(d *kept.Disk) bool {
		otherClaim, otherVolume := s.Claim != "" && d.Claim != s.Claim, s.Volume != "" && d.Volume != s.Volume
		return !otherClaim && !otherVolume
	})
}

// notFound is the error for a selection that has no disk. It is nil unless the selection names one.
func (s Selection) notFound() error {
	switch {
	case s.Volume != "":
		return fmt.Errorf("volume %q is not one that Belay keeps; belay restore -A --dry-run lists those", s.Volume)
	case s.Claim != "":
		return fmt.Errorf("no disk is kept for claim %q in namespace %q; belay restore -A --dry-run lists the kept ones", s.Claim, s.Namespace)
	}
	return nil
}

func printDisks(p *display.Printer, disks []*kept.Disk) {
	var rows [][]string
	for _, d := range disks {
		deleted, by, until := "unknown", "not seen", "no expiry"
		if !d.DeletedAt.IsZero() {
			deleted = display.Age(d.DeletedAt) + " ago"
		}
		if d.DeletedBy != "" {
			by = d.DeletedBy
		}
		if !d.Until.IsZero() {
			until = kept.Time(d.Until)
		}
		rows = append(rows, []string{d.Namespace, d.Claim, d.Volume, d.Size.String(), deleted, by, until})
	}
	p.Table([]string{"NAMESPACE", "CLAIM", "VOLUME", "SIZE", "DELETED", "BY", "KEPT UNTIL"}, rows)
	for _, d := range disks {
		if d.Reason != "" {
			p.Linef("%s is kept %s.", d.Volume, d.Term())
		}
	}
	p.Line()
}

// read returns an object, or nil if the API server says that there is none.
func read[T any](ctx context.Context, c *kube.Reader, ref object.Ref) (*T, error) {
	o, err := kube.Whole[T](ctx, c, kube.RefTo(ref))
	if kube.Absent(err) {
		return nil, nil
	}
	return o, err
}

func readVolume(ctx context.Context, c *kube.Reader, name string) (*corev1.PersistentVolume, error) {
	if name == "" {
		return nil, nil
	}
	return read[corev1.PersistentVolume](ctx, c, object.Ref{Kind: object.KindVolume, Name: name})
}

func readClaim(ctx context.Context, c *kube.Reader, name types.NamespacedName) (*corev1.PersistentVolumeClaim, error) {
	return read[corev1.PersistentVolumeClaim](ctx, c, object.Ref{Kind: object.KindClaim, Namespace: name.Namespace, Name: name.Name})
}

func readNamespace(ctx context.Context, c *kube.Reader, name string) (*corev1.Namespace, error) {
	return read[corev1.Namespace](ctx, c, object.NamespaceRef(name))
}

// boundTo says whether a volume's claimRef names that very claim.
func boundTo(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	return pv != nil && claim != nil && pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID == claim.UID
}
