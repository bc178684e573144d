package diagnose

// meanings says what each root cause is, in words that are true of every object that has it.
var meanings = map[Cause]string{
	causeAccountGone:        "the ServiceAccount of a finalizer's controller has gone",
	causeAdmissionDenied:    "a webhook or an admission policy refuses a request that the deletion needs",
	causeAPIService:         "an aggregated API doesn't answer",
	causeBelayCascade:       "an owner waits for its children",
	causeBelayChild:         "Belay keeps a child for its owner's operator",
	causeBelayDegraded:      "one of Belay's writes is refused",
	causeBelayForbidden:     "Belay lacks the right to take its finalizer off",
	causeBelayHold:          "Belay holds part of the namespace",
	causeBelayPaused:        "a cascade waits for approval",
	causeBelayPolicy:        "a deleted policy still has stamps to take off",
	causeCandidates:         "a finalizer has not been removed, and several workloads could be its controller",
	causeCleanUpRefused:     "a finalizer's clean-up is refused a delete",
	causeControlPlane:       "kube-controller-manager is not at work",
	causeConversionDown:     "a conversion webhook doesn't answer",
	causeCycle:              "objects wait for each other",
	causeFinalizer:          "a finalizer has not been removed",
	causeKubelet:            "a kubelet has not confirmed that a Pod has stopped",
	causeMore:               "so much is stuck that this was not examined",
	causeMutated:            "a webhook changes updates so that the API server refuses them",
	causeNamespaceFinalizer: "a finalizer of the Namespace itself has not been removed",
	CauseNodeDown:           "the node of a terminating Pod is down",
	causeNoEndpoints:        "a Service that the deletion needs has no endpoints",
	causeNoReadyPods:        "a workload that the deletion needs has no ready Pod",
	causeOperatorFailing:    "a finalizer's controller runs, but its clean-up doesn't finish",
	causeOperatorForbidden:  "a finalizer's controller lacks the rights to remove it",
	CauseOperatorGone:       "a finalizer's controller has gone",
	CauseProtected:          "a ProtectionPolicy keeps something that the deletion waits for",
	causeRecreated:          "the dependents of an owner are being made again",
	causeReferenceGone:      "something that a finalizer's clean-up may read has gone",
	causeScaledToZero:       "a workload that the deletion needs is scaled to zero",
	causeServiceGone:        "a Service that the deletion needs has gone",
	causeVolumeAttached:     "a volume is still attached to a node",
	causeVolumeInUse:        "a claim or a volume is still in use",
	causeWebhookDown:        "a webhook that fails closed doesn't answer",
}

// Meaning explains a cause without naming anything, for readers who may not see the objects behind it.
func (c Cause) Meaning() string {
	if meaning, known := meanings[c]; known {
		return meaning
	}
	return "no single fault was found"
}
