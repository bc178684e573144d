package helm

import (
	"cmp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// Status is Helm's word for the state of a revision.
type Status string

// The statuses that Belay tells apart. Helm has more.
const (
	Deployed     Status = "deployed"
	Uninstalling Status = "uninstalling"
	Uninstalled  Status = "uninstalled"
)

var kindSecret, kindConfigMap = schema.GroupKind{Kind: "Secret"}, schema.GroupKind{Kind: "ConfigMap"}

// StorageKinds lists the kinds in which Helm stores records. Under its SQL driver the cluster has none.
var StorageKinds = []schema.GroupKind{kindSecret, kindConfigMap}

// OwnedByHelm selects every record.
var OwnedByHelm = labels.Set{"owner": "helm"}

// RecordsOf selects the records of the releases of one name.
func RecordsOf(name string) labels.Set { return labels.Merge(OwnedByHelm, labels.Set{"name": name}) }

// RecordsIn selects the records that have a status.
func RecordsIn(status Status) labels.Set {
	return labels.Merge(OwnedByHelm, labels.Set{"status": string(status)})
}

// Record is the Secret or ConfigMap that stores one revision of a release, with what its labels say.
type Record struct {
	*object.Object
	// Release is the release's name. Only the record's content says which namespace it installs into.
	Release  string
	Revision int
	Status   Status
}

// RecordOf is false for an object that is not one of Helm's records.
func RecordOf(o *object.Object) (Record, bool) {
	revision, err := strconv.Atoi(o.Labels["version"])
	labelled := o.Labels["owner"] == "helm" && validName(o.Labels["name"])
	if err != nil || !labelled || !slices.Contains(StorageKinds, o.Kind) {
		return Record{}, false
	}
	return Record{Object: o, Release: o.Labels["name"], Revision: revision, Status: Status(cmp.Or(o.Labels["status"], "unknown"))}, true
}

// History is the records of one release, oldest first.
type History []Record

// HistoryOf picks, among any objects, the records of a release's name that are stored in a namespace.
func HistoryOf(namespace, name string, objects []*object.Object) History {
	var history History
	for _, o := range objects {
		record, ok := RecordOf(o)
		if ok && record.Namespace == namespace && record.Release == name {
			history = append(history, record)
		}
	}
	return history.sorted()
}

func (h History) sorted() History {
	slices.SortStableFunc(h, func(a, b Record) int { return cmp.Compare(a.Revision, b.Revision) })
	return h
}

// Latest returns the record that Helm acts on. An earlier one keeps whatever status a failed command left it in.
func (h History) Latest() (Record, bool) {
	if len(h) == 0 {
		return Record{}, false
	}
	return h[len(h)-1], true
}
