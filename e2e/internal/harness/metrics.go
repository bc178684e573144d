package harness

import (
	"crypto/tls"
	"io"
	"net/http"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Metrics returns a function, for Eventually and Consistently, that scrapes the first replica as a new account that may.
func (e *Env) Metrics() func() (string, error) {
	e.T.Helper()
	scraper, _ := e.Account(e.Namespace().Name, "", rbacv1.PolicyRule{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}})
	// The replica is on loopback, and its certificate is for the webhook's name.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	return func() (string, error) {
		request, err := http.NewRequestWithContext(e.Ctx, http.MethodGet, "https://"+e.Service.Replicas[0].MetricsAddress+"/metrics", nil)
		if err != nil {
			return "", err
		}
		request.Header.Set("Authorization", "Bearer "+scraper.Config.BearerToken)
		response, err := transport.RoundTrip(request)
		if err != nil {
			return "", err
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
}
