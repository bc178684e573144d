package snapshot

import (
	"encoding/base64"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy/object"
)

// tokenInPath matches Belay's webhook paths, which are /validate/NAME or /mutate/NAME, and then the token.
var tokenInPath = regexp.MustCompile(`/(?:validate|mutate)/[^/]+/([^/]+)`)

// takeSecrets returns the values that an object is known to keep secret, so that their copies can be found elsewhere.
// It empties a Secret's data, and leaves of one of Helm's records only the names.
func takeSecrets(o *unstructured.Unstructured) (secrets []string) {
	kind := o.GroupVersionKind().GroupKind()
	if _, isRecord := helm.RecordOf(&object.Object{Ref: object.Ref{Kind: kind}, Labels: o.GetLabels()}); isRecord {
		if release, err := namesOnly(o, kind); err == nil {
			o.Object["data"] = object.Content{"release": release}
		} else {
			delete(o.Object, "data")
		}
		return nil
	}
	if kind == object.KindSecret {
		values, _ := o.Object["data"].(object.Content)
		for key, value := range values {
			encoded, _ := value.(string)
			decoded, _ := base64.StdEncoding.DecodeString(encoded)
			secrets, values[key] = append(secrets, strings.TrimSpace(string(decoded))), ""
		}
	}
	if o.GetName() == route.Configuration {
		webhooks, _ := o.Object["webhooks"].([]any)
		for _, webhook := range webhooks {
			fields, _ := webhook.(object.Content)
			servicePath, _, _ := unstructured.NestedString(fields, "clientConfig", "service", "path")
			address, _, _ := unstructured.NestedString(fields, "clientConfig", "url")
			if match := tokenInPath.FindStringSubmatch(servicePath + address); match != nil {
				secrets = append(secrets, match[1])
			}
		}
	}
	return secrets
}

// namesOnly rewrites one of Helm's records without its chart, its values and its objects' contents.
func namesOnly(o *unstructured.Unstructured, kind schema.GroupKind) (string, error) {
	var content helm.Content
	content.Data.Release, _, _ = unstructured.NestedString(o.Object, "data", "release")
	release, err := helm.Decode(kind, content)
	if err != nil {
		return "", err
	}
	content, err = helm.Encode(kind, release, helm.RoleRules(kind, content))
	return content.Data.Release, err
}
