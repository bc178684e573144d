// Package ownership makes the decisions of OwnershipPolicies: what to stamp on a child, and when it goes.
package ownership
