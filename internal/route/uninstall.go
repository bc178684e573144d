package route

import "time"

// The paths of the webhooks for Helm uninstalls.
const (
	Uninstall      = "/mutate/uninstall"
	BeginUninstall = "/mutate/begin-uninstall"
	UninstallAgain = "/mutate/uninstall-again"
	UninstallHook  = "/validate/uninstall-hook"
)

// UninstallAgainTimeout is how long the API server waits for UninstallAgain. It has to fit between a hold and the validating webhooks.
const UninstallAgainTimeout = 5 * time.Second

// GroupAhead is added to a user's groups in a delete that Belay makes as them, ahead of Helm. Such a delete doesn't wait,
// and the chart's FlowSchema keeps it from queueing behind Helm's request, which holds one of that user's seats.
const GroupAhead = "belay.dev:ahead-of-helm"
