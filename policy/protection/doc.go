// Package protection decides which deletes a ProtectionPolicy refuses. It only reads.
package protection
