package service

import "net/http"

// closingConnections ends each connection with its next answer, once stopping is closed.
//
// The API server keeps its connections to a replica that has left the Service. If the replica closed one just as
// a review set out on it, that review would be lost, and its webhook's failurePolicy would decide the request.
func closingConnections(stopping <-chan struct{}, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-stopping:
			w.Header().Set("Connection", "close")
		default:
		}
		next.ServeHTTP(w, r)
	})
}
