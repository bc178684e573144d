package uninstall

import (
	"context"
	"errors"
	"fmt"
	"time"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/waiting"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
)

// Update is Helm's write of the status "uninstalling" to a release's record.
type Update struct {
	// Record is as it is stored now, and Content what Helm wants it to have.
	Record  helm.Record
	Content helm.Content
	User    User
	DryRun  bool
	// Visible says whether the user may be told of an object.
	Visible func(*object.Object) bool
}

// Beginning says what becomes of an Update.
type Beginning struct {
	// Note is the value of the record's annotation belay.dev/uninstall, or empty for none.
	Note string
	// Refused says that the record must otherwise stay as it is.
	Refused  bool
	Warnings []string
}

// Begin notes who is uninstalling a release, or that they may not. Helm makes such
// an update before each pre-delete hook, and a last one before its first delete.
func (g *Gate) Begin(ctx context.Context, view *inventory.View, update Update) (Beginning, error) {
	release, err := g.decoding.decode(ctx, update.Record, update.Content)
	if errors.Is(err, helm.ErrUnreadable) {
		return Beginning{Warnings: []string{fmt.Sprintf("the uninstall of Helm release %s goes on unprotected: %s", update.Record.Release, err)}}, nil
	}
	if err != nil || release.Name.Name != update.Record.Release || release.Name.Namespace == g.Inventory.Namespace() {
		return Beginning{}, err
	}
	namespace, err := view.Lookup(object.Mark{Ref: object.NamespaceRef(release.Name.Namespace)})
	if namespace == nil {
		namespace, err = g.namespace(ctx, release.Name.Namespace)
	}
	if err != nil {
		return Beginning{}, err
	}

	now, user := time.Now().UTC(), update.User.Username
	n := g.carriedOver(update.Record, release, now)
	n.Refused = without(n.Refused, user)
	governing, audited := view.Set.Teardown.Uninstall(namespace, now), view.Set.Audited().Teardown.Uninstall(namespace, now)
	if len(audited.Policies) == 0 && !MayRefuse(view.Set) {
		return Beginning{}, nil
	}
	plan := g.firstPlan(ctx, view, release, audited)
	if refusals := g.refusals(ctx, plan, governing); len(refusals) > 0 {
		n.Refused, n.RefusedUntil = with(n.Refused, user), now.Add(refusalLasts(release))
		refused := g.beginning(update.Record, n)
		refused.Refused, refused.Warnings = true, explainRefusals(view, release, plan, refusals, update)
		if !update.DryRun {
			g.recordRefusals(view, release, refusals, user)
		}
		return refused, nil
	}
	if !release.Deleting() {
		return g.beginning(update.Record, n), nil
	}
	if len(governing.Policies) > 0 {
		// An uninstall joins a wait that is under way, and otherwise starts the clock.
		joins := len(n.Users) > 0 && (plan.Underway() || len(plan.Blind) > 0)
		if !joins {
			n.Since, n.Deadline = now, governing.Deadline()
		}
		n.Users = with(n.Users, user)
	}
	beginning := g.beginning(update.Record, n)
	beginning.Warnings = append(explainStranded(release, plan, update.Visible), g.audit(release, plan, audited, update.DryRun)...)
	return beginning, nil
}

// firstPlan gives up on what is slow to read, since Helm's request has a seat at the API server
// meanwhile. The plan is only for warnings, unless protection has to be asked about its targets.
func (g *Gate) firstPlan(ctx context.Context, view *inventory.View, release *helm.Release, under teardown.Uninstall) *teardown.Plan {
	budget := waiting.Glance
	if MayRefuse(view.Set) {
		budget = route.SlowTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	return g.survey(ctx, view, release, under)
}

// carriedOver returns what still holds of the record's note. A second uninstall at the same time must not end the first one's wait.
func (g *Gate) carriedOver(record helm.Record, release *helm.Release, now time.Time) note {
	fresh := note{Namespace: release.Name.Namespace, Objects: digest(release)}
	old, signed := g.noteOn(record)
	if !signed || old.Namespace != fresh.Namespace || old.Objects != fresh.Objects {
		return fresh
	}
	return old.at(now)
}

func (g *Gate) beginning(record helm.Record, n note) Beginning {
	if n.empty() {
		return Beginning{}
	}
	return Beginning{Note: g.sign(record, n)}
}

// audit reports what the policies in Audit mode would have Helm wait for.
func (g *Gate) audit(release *helm.Release, plan *teardown.Plan, audited teardown.Uninstall, dryRun bool) (warnings []string) {
	forecast := audited.Forecast(plan, audited.Began)
	for _, p := range audited.Policies {
		wait := forecast.ByPolicy[p.Name]
		if !p.Audit() || len(wait.Dependents) == 0 {
			continue
		}
		text := fmt.Sprintf("the uninstall of Helm release %s would wait for %s", release.Name, describe(release.Name, wait))
		warnings = append(warnings, fmt.Sprintf("%s, but TeardownPolicy %s is in Audit mode", text, p.Name))
		if !dryRun {
			g.Events.OnPolicy(policykind.Teardown, p, release.Name.String(), report.WouldHold, eventNote(release.Name, "would wait", wait))
		}
	}
	return warnings
}
