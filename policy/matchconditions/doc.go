// Package matchconditions writes the CEL conditions that keep unrelated requests from reaching the webhooks.
package matchconditions
