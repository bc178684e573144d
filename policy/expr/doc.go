// Package expr compiles and evaluates the CEL expressions of policies, and finds out what they read.
package expr
