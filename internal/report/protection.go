package report

import corev1 "k8s.io/api/core/v1"

// The reasons for the two halves of an override, which may be different users' doing.
var (
	ProtectionLifted = Reason{"ProtectionLifted", corev1.EventTypeWarning}
	Overridden       = Reason{"Overridden", corev1.EventTypeWarning}
)
