// Package teardown makes the decisions of TeardownPolicies: what is held, and what is waited for.
package teardown
