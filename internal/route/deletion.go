package route

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
)

// Deletion is the path of the webhook that hears of an owner's deletion. The API server adds a slash and the Token.
const Deletion = "/validate/deletion"

// Token returns the secret by which a replica knows that a review comes from the API server, which
// finds it in the webhook configuration. It is made from the UID of Belay's ServiceAccount, which all
// replicas share and tenants can't read. A user without a UID gets one that only this process knows.
func Token(belayUID string) string {
	return fmt.Sprintf("%x", sha256.Sum224([]byte("webhook token of "+cmp.Or(belayUID, rand.Text()))))
}
