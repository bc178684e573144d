// Package route names what the webhook configurations and the handlers must agree on.
package route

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
