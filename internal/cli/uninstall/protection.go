package uninstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/policy/v1alpha1"
)

// askProtection fails if a ProtectionPolicy refuses any of the survey's deletes, as when a protected object has a policy
// as its owner. Belay's webhook can't be relied on for that: the service may be dead, and the policy would be deleted along with the rest.
func (u *uninstaller) askProtection(ctx context.Context, s *Survey) error {
	in, err := u.client.API.Policies(ctx)
	if err != nil || len(in.Protection) == 0 {
		return err
	}
	inv, err := inventory.Load(ctx, u.client.API, in)
	if err != nil {
		return err
	}
	inv.Operators = operator.ReadDirectory(operator.NewRead(u.client))
	var refusals []string
	for _, o := range slices.Concat(s.policies, s.configurations) {
		var protected *inventory.ProtectedError
		switch err := inv.AskProtection(ctx, o.Kind.At(o.Version), &o.Object); {
		case errors.As(err, &protected):
			refusals = append(refusals, protected.Error())
		case err != nil:
			// A broken API elsewhere must not make Belay impossible to remove.
			u.out.Line(display.Yellow.Text("%s", err))
		}
	}
	if len(refusals) > 0 {
		return fmt.Errorf("nothing was deleted: %s; to go ahead all the same, give what Belay would delete the label %s=true, and run this again", strings.Join(refusals, "; "), v1alpha1.LabelAllowDelete)
	}
	return ctx.Err()
}
