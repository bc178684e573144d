package object

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Independent says whether a namespace must never depend on Belay: kube-system, and Belay's own.
func Independent(namespace, belayNamespace string) bool {
	return namespace == metav1.NamespaceSystem || namespace != "" && namespace == belayNamespace
}

// NamespaceRef names a namespace.
func NamespaceRef(name string) Ref { return Ref{Kind: KindNamespace, Name: name} }

// NamespaceOf returns a namespace, or nil if there is none of that name.
func NamespaceOf(c Cluster, name string) (*Object, error) {
	mark := Mark{Ref: NamespaceRef(name)}
	if ns := c.Cached(mark); ns != nil {
		return ns, nil
	}
	return c.Read(mark)
}
