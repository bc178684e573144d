// Package object has what every kind of policy shares: objects, their kinds, keys and
// finalizers, and the questions that a decision may ask of a cluster.
package object
