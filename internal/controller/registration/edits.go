package registration

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/write"
)

// withOthersParts returns the wanted entries with what others may write in them: the caBundle, and
// further terms in their selectors. Some providers add such a term to every webhook, and put it back when it is removed.
func withOthersParts(wanted, stored []entry, bundle []byte) []entry {
	// With another token the stored entries were made for other policies, so an extra term may be Belay's own old one.
	current := tokenOf(stored) == tokenOf(wanted)
	merged := slices.Clone(wanted)
	for i := range merged {
		e := &merged[i]
		e.ClientConfig.CABundle = bundle
		if j := slices.IndexFunc(stored, func(s entry) bool { return s.Name == e.Name }); j >= 0 && current {
			e.NamespaceSelector = narrowed(e.NamespaceSelector, stored[j].NamespaceSelector)
			e.ObjectSelector = narrowed(e.ObjectSelector, stored[j].ObjectSelector)
		}
	}
	return merged
}

// narrowed returns the stored selector if it has every term of the wanted one, and else the wanted one.
func narrowed(wanted, stored *metav1.LabelSelector) *metav1.LabelSelector {
	if stored == nil {
		return wanted
	}
	for key, value := range wanted.MatchLabels {
		if have, ok := stored.MatchLabels[key]; !ok || have != value {
			return wanted
		}
	}
	for _, term := range wanted.MatchExpressions {
		if !slices.ContainsFunc(stored.MatchExpressions, func(have metav1.LabelSelectorRequirement) bool { return equality.Semantic.DeepEqual(have, term) }) {
			return wanted
		}
	}
	return stored
}

const (
	// So many edits in a row are undone at once. Further ones wait, twice as long each time.
	promptRestorations       = 4
	firstTruce, longestTruce = 30 * time.Second, 15 * time.Minute
	// A configuration that has been left alone for this long starts afresh.
	leftAlone = time.Minute
)

// edits keeps Belay from fighting over a configuration with a controller that changes it in any other way.
type edits struct {
	restorations int
	last         time.Time
	// editor is set while Belay is backing off.
	editor string
}

// wait says how long an edit has to be left as it is.
func (e *edits) wait(now time.Time) time.Duration {
	if e.restorations < promptRestorations {
		return 0
	}
	truce := min(firstTruce<<min(e.restorations-promptRestorations, 10), longestTruce)
	return max(truce-now.Sub(e.last), 0)
}

func (e *edits) restored(now time.Time) { e.restorations, e.last = e.restorations+1, now }

// intact notes that the configuration is as Belay wants it, and says when to call it again.
func (e *edits) intact(now time.Time) time.Duration {
	if wait := leftAlone - now.Sub(e.last); e.restorations > 0 && wait > 0 {
		return wait
	}
	*e = edits{}
	return 0
}

func (e *edits) problems() []report.Problem {
	if e.editor == "" {
		return nil
	}
	return []report.Problem{{Reason: "WebhookEdited", Message: fmt.Sprintf(
		"%s keeps changing the webhook configuration %s, so Belay now restores it only at intervals; exempt it there, with --webhook-label or --webhook-annotation if that takes one",
		e.editor, route.Configuration)}}
}

// lastEditor names the field manager, other than Belay, that wrote a configuration last. The cache drops that record.
func (c *controller) lastEditor(ctx context.Context, stored client.Object) string {
	editor, live := "somebody", stored.DeepCopyObject().(client.Object)
	if err := c.live.Get(ctx, client.ObjectKey{Name: route.Configuration}, live); err != nil {
		return editor
	}
	var latest time.Time
	for _, fields := range live.GetManagedFields() {
		if fields.Manager != write.FieldManager && fields.Time != nil && !fields.Time.Time.Before(latest) {
			editor, latest = fmt.Sprintf("the field manager %q", fields.Manager), fields.Time.Time
		}
	}
	return editor
}
