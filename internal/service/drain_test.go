package service

import (
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAStoppingReplicaHasItsCallersConnectAnew(t *testing.T) {
	g, stopping := NewWithT(t), make(chan struct{})
	server := httptest.NewTLSServer(closingConnections(stopping, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Caller", r.RemoteAddr)
	})))
	defer server.Close()
	connectionOfNextCall := func() string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, nil)
		g.Expect(err).NotTo(HaveOccurred())
		response, err := server.Client().Do(request)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(response.Body.Close()).To(Succeed())
		return response.Header.Get("Caller")
	}

	kept := connectionOfNextCall()
	g.Expect(connectionOfNextCall()).To(Equal(kept))
	close(stopping)
	g.Expect(connectionOfNextCall()).To(Equal(kept))
	g.Expect(connectionOfNextCall()).NotTo(Equal(kept))
}
