package diagnose

import (
	"fmt"
	"strings"

	"belay.dev/belay/internal/kube"
)

// Operator is the controller behind a finalizer, as the user names it.
type Operator struct{ kube.Ref }

var operatorKinds = map[string]string{
	"deployment": "Deployment", "deploy": "Deployment", "statefulset": "StatefulSet", "sts": "StatefulSet",
	"daemonset": "DaemonSet", "ds": "DaemonSet", "serviceaccount": "ServiceAccount", "sa": "ServiceAccount",
}

// ParseOperator reads [KIND/]NAMESPACE/NAME, where the kind is Deployment by
// default, or a ServiceAccount's user name.
func ParseOperator(text string) (*Operator, error) {
	parts := strings.Split(text, "/")
	if rest, ok := strings.CutPrefix(text, accountPrefix); ok {
		parts = append([]string{"sa"}, strings.Split(rest, ":")...)
	} else if len(parts) == 2 && operatorKinds[strings.ToLower(parts[0])] == "" {
		parts = append([]string{"deploy"}, parts...)
	}
	if len(parts) != 3 || operatorKinds[strings.ToLower(parts[0])] == "" || parts[1] == "" || parts[2] == "" {
		return nil, fmt.Errorf("--operator %q: want deployment/NAMESPACE/NAME, or the same for a statefulset, daemonset or serviceaccount", text)
	}
	return &Operator{kube.Ref{Kind: operatorKinds[strings.ToLower(parts[0])], Namespace: parts[1], Name: parts[2]}}, nil
}
