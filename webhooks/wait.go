package webhooks

import (
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// tryLater refuses a request in the way that has client-go send it again after a pause, and say nothing.
func tryLater(message string, pause time.Duration) answer {
	return answer{refusal: &metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests,
		Message: message, Details: &metav1.StatusDetails{RetryAfterSeconds: int32(pause / time.Second)},
	}}
}
