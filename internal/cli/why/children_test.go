package why

import (
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/kube/kubetest"
)

// settingsPolicy makes ConfigMaps the owners of ConfigMaps. It is paused if there is a reason.
func settingsPolicy(spec, reason, message string) string {
	status := "stampedKinds: [{group: '', kind: ConfigMap}]"
	if reason != "" {
		status += fmt.Sprintf(", conditions: [{type: Paused, status: 'True', reason: %s, message: %q}]", reason, message)
	}
	return object("belay.dev/v1alpha1 OwnershipPolicy settings", "",
		"spec: {owner: {kind: ConfigMap}, children: {kinds: [{kind: ConfigMap}]}, "+spec+"}, status: {"+status+"}")
}

func uidOf(name string) string {
	return fmt.Sprintf("%08x-0000-4000-8000-000000000000", crc32.ChecksumIEEE([]byte(name)))
}

// claimed is a ConfigMap whose claims are all in one state, which may be followed by further fields.
func claimed(name, state string, owners ...string) string {
	var marks, claims, labels []string
	for _, owner := range owners {
		marks = append(marks, "ConfigMap/shop/"+owner)
		claims = append(claims, fmt.Sprintf(`{"policies":["settings"],"owner":"ConfigMap/shop/%s","uid":%q,"state":%s}`, owner, uidOf(owner), state))
		labels = append(labels, "owner.belay.dev/"+uidOf(owner)+": 'true'")
	}
	binding := fmt.Sprintf(`{"v":1,"for":{"kind":"ConfigMap","namespace":"shop","name":%q},"claims":[%s]}`, name, strings.Join(claims, ","))
	return object("v1 ConfigMap shop/"+name, fmt.Sprintf("uid: %s, labels: {belay.dev/managed: 'true', %s}, annotations: {belay.dev/owner: %q, belay.dev/bindings: %q}",
		uidOf(name), strings.Join(labels, ", "), strings.Join(marks, ","), binding), "")
}

func TestWhatWhySaysOfALiveChild(t *testing.T) {
	const (
		bound, stays  = `"bound"`, "is not being deleted. `belay plan`"
		pausedCascade = "the cascade of ConfigMap/shop/root is paused: it would delete 2 children; to let it go: belay.dev/approve-prune=p1"
		pausedPrunes  = "2 prunes are paused: they pass pruneLimit 0; to let them go: belay.dev/approve-prune=p2"
	)
	orphanedIn := func(year int) string { return fmt.Sprintf(`"orphaned","since":"%d-01-01T00:00:00Z"`, year) }
	living := func(name string) string { return object("v1 ConfigMap shop/"+name, "uid: "+uidOf(name), "") }
	deletedRoot := object("v1 ConfigMap shop/root", "uid: "+uidOf("root")+", finalizers: [belay.dev/cascade], "+kubetest.Terminating, "")
	limited, middle := settingsPolicy("cascadeLimit: 0", "CascadeLimit", pausedCascade), claimed("middle", bound, "root")
	unwanting := settingsPolicy(`keepWhile: 'owner.metadata.name != "root" || child.metadata.name == "middle"', pruneLimit: 0`, "PruneLimit", pausedPrunes)
	for name, c := range map[string]struct {
		cluster []string
		// says has parts of the text about the ConfigMap named leaf, in their order.
		says, omits []string
	}{
		"its owner's owner is paused": {cluster: []string{limited, deletedRoot, middle, claimed("leaf", bound, "middle")},
			says: []string{"is not being deleted yet", "it goes with ConfigMap/shop/middle", pausedCascade, "If the deletion of ConfigMap/shop/root is meant"}},
		"another owner keeps it": {cluster: []string{limited, deletedRoot, middle, living("other"), claimed("leaf", bound, "middle", "other")}, says: []string{stays}},
		"its owners own each other": {says: []string{stays},
			cluster: []string{limited, claimed("root", bound, "middle"), middle, claimed("leaf", bound, "middle")}},

		"its prune is paused": {cluster: []string{unwanting, living("root"), claimed("leaf", bound, "root")},
			says: []string{"is not being deleted yet", "keepWhile is false for its owner ConfigMap/shop/root", pausedPrunes}},
		"another owner still wants it": {cluster: []string{unwanting, living("root"), living("other"), claimed("leaf", bound, "root", "other")}, says: []string{stays}},
		"its owner is to be pruned": {cluster: []string{settingsPolicy("orphanGrace: 1h", "", ""), claimed("middle", orphanedIn(2999), "root"), claimed("leaf", bound, "middle")},
			says: []string{"it goes with ConfigMap/shop/middle", "its prune falls due at 2999-01-01 01:00:00"}},
		"its grace has ended, beside another's paused cascade": {omits: []string{pausedCascade},
			cluster: []string{settingsPolicy("orphanGrace: 1h", "CascadeLimit", pausedCascade+"; "+pausedPrunes), claimed("leaf", orphanedIn(2020), "gone")},
			says:    []string{"its prune has been due since 2020-01-01 01:00:00", pausedPrunes}},
		"an orphan with no grace": {cluster: []string{settingsPolicy("", "", ""), claimed("leaf", orphanedIn(2020), "gone")}, says: []string{stays}},
	} {
		t.Run(name, func(t *testing.T) {
			_, text := explain(t, "cm/shop/leaf", c.cluster...)
			expectText(NewWithT(t), text, c.says, c.omits)
		})
	}
}
