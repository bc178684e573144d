package scan

import "belay.dev/belay/internal/kube"

// These names have moved to package kube, and stay only until their last users have followed.
type (
	Client    = kube.Reader
	Ref       = kube.Ref
	Kind      = kube.Kind
	Object    = kube.Object
	Query     = kube.Query
	Failure   = kube.Failure
	BlindSpot = kube.BlindSpot
	Progress  = kube.Progress
)

// These have moved too.
var (
	Gone         = kube.Absent
	DownAPI      = kube.DownAPI
	NewBlindSpot = kube.NewBlindSpot
)
