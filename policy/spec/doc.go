// Package spec checks and compiles the fields that several kinds of policy have: kinds, selectors, durations and sources.
package spec
