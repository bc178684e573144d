package noharm

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// target is what a deletion is chiefly aimed at.
type target int

const (
	// theOwners is a delete in the background, which is what kubectl and Helm send.
	theOwners target = iota
	theNamespace
	somethingElse
)

// deletion is one way to delete a story. Its requests are sent in order, each until it is accepted.
type deletion struct {
	name   string
	target target
	// deletesChildren says that the children in the other namespace go without Belay too.
	deletesChildren bool
	requests        func(*stage) []action
}

var deletions = []deletion{
	{name: "the owners are deleted", target: theOwners, requests: func(s *stage) []action {
		return s.deletes(metav1.DeletePropagationBackground, s.owners...)
	}},
	{name: "the owners are deleted in the foreground", target: somethingElse, requests: func(s *stage) []action {
		return s.deletes(metav1.DeletePropagationForeground, s.owners...)
	}},
	{name: "the owners are deleted with --cascade=orphan", target: somethingElse, requests: func(s *stage) []action {
		return s.deletes(metav1.DeletePropagationOrphan, s.owners...)
	}},
	{name: "the children are deleted, then the owners", target: somethingElse, deletesChildren: true, requests: func(s *stage) []action {
		return append(s.deletes(metav1.DeletePropagationBackground, s.children...), s.deletes(metav1.DeletePropagationBackground, s.owners...)...)
	}},
	{name: "the owners' namespace is deleted", target: theNamespace, requests: func(s *stage) []action {
		return s.deletes(metav1.DeletePropagationBackground, s.home)
	}},
	{name: "the owners are deleted, then their namespace", target: somethingElse, requests: func(s *stage) []action {
		return append(s.deletes(metav1.DeletePropagationBackground, s.owners...), s.deletes(metav1.DeletePropagationBackground, s.home)...)
	}},
	{name: "both namespaces are deleted", target: theNamespace, deletesChildren: true, requests: func(s *stage) []action {
		return s.deletes(metav1.DeletePropagationBackground, s.away, s.home)
	}},
}

func (s *stage) deletes(propagation metav1.DeletionPropagation, objs ...client.Object) (requests []action) {
	for _, obj := range objs {
		requests = append(requests, func(ctx context.Context) error {
			return client.IgnoreNotFound(s.Client.Delete(ctx, obj, client.PropagationPolicy(propagation)))
		})
	}
	return requests
}
