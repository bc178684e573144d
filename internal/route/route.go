// Package route names what the webhook configurations and the handlers must agree on.
package route

import "time"

// Configuration is the name of both webhook configurations.
const Configuration = "belay"

// The paths of the webhooks.
const (
	Stamp     = "/mutate/stamp"
	Orphaning = "/mutate/orphaning"
	Guard     = "/validate/guard"
	Hold      = "/validate/hold"
	Protect   = "/validate/protect"
	Policy    = "/validate/policy"
	Probe     = "/probe"
)

// ProbeAnswer is the probe webhook's refusal, by which registration knows that the API server reached Belay.
const ProbeAnswer = "Belay answered its probe"

// SlowTimeout is how long the API server waits for the webhooks that list objects live.
const SlowTimeout = 10 * time.Second
