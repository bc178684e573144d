package operator

import (
	"fmt"
	"hash/maphash"
	"maps"
	"reflect"

	rbacv1 "k8s.io/api/rbac/v1"
)

// sharedFields lets records share equal labels and rules, as those of one role in a thousand namespaces are.
type sharedFields struct {
	maps  recent[map[string]string]
	rules recent[[]rbacv1.PolicyRule]
}

func (s *sharedFields) share(r *Record) *Record {
	shareMap := func(m map[string]string) map[string]string {
		if len(m) == 0 {
			return nil
		}
		return s.maps.share(m, maps.Equal)
	}
	r.Labels, r.Annotations = shareMap(r.Labels), shareMap(r.Annotations)
	if r.Template != nil {
		r.Template.Labels = shareMap(r.Template.Labels)
	}
	if len(r.rules) > 0 {
		r.rules = s.rules.share(r.rules, func(a, b []rbacv1.PolicyRule) bool { return reflect.DeepEqual(a, b) })
	}
	return r
}

// recent remembers values by a hash of their text, one in each of its places.
type recent[V any] [512]V

var recentSeed = maphash.MakeSeed()

func (r *recent[V]) share(value V, equal func(a, b V) bool) V {
	place := &r[maphash.String(recentSeed, fmt.Sprint(value))%uint64(len(r))]
	if !equal(*place, value) {
		*place = value
	}
	return *place
}
