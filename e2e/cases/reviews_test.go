package cases

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/service"
)

// reviewSender posts reviews to a replica's own address, over HTTP/1.1 as an API server does in a cluster.
func reviewSender(e *harness.Env, replica *service.Replica) func(path string, body []byte) (status int, answer string) {
	bundle, err := os.ReadFile(filepath.Join(e.Service.CertDir, "ca.crt"))
	e.Must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	// A refusal that comes before the body is read would otherwise race with the write of that body.
	sender := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ExpectContinueTimeout: time.Minute}}
	e.T.Cleanup(sender.CloseIdleConnections)
	return func(path string, body []byte) (int, string) {
		request, err := http.NewRequestWithContext(e.Ctx, http.MethodPost, "https://"+replica.WebhookAddress+path, bytes.NewReader(body))
		if err != nil {
			return 0, err.Error()
		}
		request.Header = http.Header{"Content-Type": {"application/json"}, "Expect": {"100-continue"}}
		response, err := sender.Do(request)
		if err != nil {
			return 0, err.Error()
		}
		defer response.Body.Close()
		answer, _ := io.ReadAll(io.LimitReader(response.Body, 2000))
		return response.StatusCode, string(answer)
	}
}
