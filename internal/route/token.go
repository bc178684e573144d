package route

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
)

// Token returns the secret by which a replica knows that a review comes from the API server, which finds it
// in the webhook configuration. Only an entry that fails open may have it: the error for one that fails closed shows its URL.
//
// It is made from the UIDs of Belay's ServiceAccount and ClusterRole, which all replicas share. The account's alone would not do,
// since the role view lets people read that. A user without a UID gets a token that only this process knows.
func Token(accountUID, roleUID string) string {
	return fmt.Sprintf("%x", sha256.Sum224(fmt.Appendf(nil, "webhook token of account %s and role %s", cmp.Or(accountUID, rand.Text()), roleUID)))
}
