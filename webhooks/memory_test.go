package webhooks

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy/object"
)

// reviewWith returns a review whose request has those fields too.
func reviewWith(fields string) string {
	return strings.Replace(emptyReview, `"uid":"1"`, `"uid":"1",`+fields, 1)
}

func repeated(element string, times int) string {
	return strings.Repeat(element+",", times-1) + element
}

func numbered(format string, times int) string {
	elements := make([]string, times)
	for i := range elements {
		elements[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(elements, ",")
}

func send(router http.Handler, path, body string) *httptest.ResponseRecorder {
	return post(router, path, "application/json", strings.NewReader(body))
}

func TestAReviewPastALimitIsRefusedWithThatLimit(t *testing.T) {
	router := New(noPolicies(t), logr.Discard(), Options{})
	for name, c := range map[string]struct{ fields, cause string }{
		"references":  {`"object":{"metadata":{"ownerReferences":[` + repeated("{}", 250_000) + `]}}`, "1000000 values"},
		"finalizers":  {`"oldObject":{"metadata":{"finalizers":[` + repeated(`""`, maxValues) + `]}}`, "1000000 values"},
		"groups":      {`"userInfo":{"groups":[` + repeated(`""`, maxValues) + `]}`, "1000000 values"},
		"annotations": {`"object":{"metadata":{"annotations":{"belay.dev/bindings":"` + repeated("{}", 100_000) + `"}}}`, "262144"},
		"a name":      {`"object":{"metadata":{"name":"` + strings.Repeat("n", maxName+1) + `"}}`, "4096 bytes"},
	} {
		NewWithT(t).Expect(send(router, route.Stamp, reviewWith(c.fields))).
			To(And(HaveHTTPStatus(http.StatusRequestEntityTooLarge), HaveHTTPBody(ContainSubstring(c.cause))), name)
	}
	g := NewWithT(t)
	g.Expect(send(router, route.Stamp, reviewWith(`"object":{"spec":`+strings.Repeat("[", 10_001)))).
		To(And(HaveHTTPStatus(http.StatusBadRequest), HaveHTTPBody(ContainSubstring("max depth"))))
	g.Expect(send(router, route.Policy, reviewWith(`"kind":{"kind":"OwnershipPolicy"},"object":{"spec":{"children":{"kinds":[`+repeated("{}", maxPolicyValues)+`]}}}`))).
		To(HaveHTTPBody(ContainSubstring("more than 50000 values")))
}

func TestTheLargestReviewsOfAnAPIServerAreAnswered(t *testing.T) {
	router := New(noPolicies(t), logr.Discard(), Options{})
	for name, object := range map[string]string{
		"labels":       `{"metadata":{"labels":{` + numbered(`"%x":""`, 150_000) + `}}}`,
		"references":   `{"metadata":{"ownerReferences":[` + numbered(`{"apiVersion":"v1","kind":"K","name":"n","uid":"%x"}`, 50_000) + `]}}`,
		"a long list":  `{"spec":[` + repeated("0", 1_500_000) + `]}`,
		"escaped text": `{"spec":"` + strings.Repeat(`\u003c`, 3<<20) + `"}`,
		"nesting":      `{"spec":` + strings.Repeat("[", 9990) + strings.Repeat("]", 9990) + `}`,
	} {
		NewWithT(t).Expect(send(router, route.Stamp, reviewWith(`"object":`+object+`,"oldObject":`+object))).To(HaveHTTPStatus(http.StatusOK), name)
	}
}

func TestAnObjectOfTooManyValuesIsNotDecodedWhole(t *testing.T) {
	g := NewWithT(t)
	_, _, err := whole[object.Content](&request{body: []byte(reviewWith(`"object":{"spec":[` + repeated("{}", maxWholeValues) + `]}`))})
	g.Expect(err).To(MatchError(ContainSubstring("500000 values")))
	object, _, err := whole[object.Content](&request{body: []byte(reviewWith(`"object":{"spec":"` + repeated("{}", maxWholeValues) + `"}`))})
	g.Expect(object, err).To(HaveValue(HaveKey("spec")), "JSON inside a string is one value")
}

func TestLargeReviewsTakeTurnsAndLeaveRoomForOrdinaryOnes(t *testing.T) {
	g := NewWithT(t)
	entered, leave := make(chan struct{}), make(chan struct{})
	router := (&handlers{inv: noPolicies(t), log: logr.Discard()}).router(map[string]handler{
		"/waits": func(context.Context, *inventory.View, *request) (answer, error) {
			close(entered)
			<-leave
			return answer{}, nil
		},
		"/allows": func(context.Context, *inventory.View, *request) (answer, error) { return answer{}, nil },
	})
	manyBytes, manyValues := emptyReview+strings.Repeat(" ", 30<<20), reviewWith(`"object":{"spec":[`+repeated("0", 100_000)+`]}`)
	var first sync.WaitGroup
	first.Go(func() { send(router, "/waits", manyValues+manyBytes[len(emptyReview):]) })
	<-entered
	for _, body := range []string{manyBytes, manyValues} {
		g.Expect(send(router, "/allows", body)).To(And(HaveHTTPStatus(http.StatusServiceUnavailable), HaveHTTPBody(ContainSubstring("in flight"))))
	}
	g.Expect(send(router, "/allows", emptyReview)).To(HaveHTTPStatus(http.StatusOK))

	close(leave)
	first.Wait()
	for _, body := range []string{manyBytes, manyValues} {
		g.Expect(send(router, "/allows", body)).To(HaveHTTPStatus(http.StatusOK))
	}
}

func TestAReviewWithoutAnAnswerIsLoggedButAFloodIsNot(t *testing.T) {
	g := NewWithT(t)
	var lines []string
	log := funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{})
	router := (&handlers{inv: noPolicies(t), log: log}).router(map[string]handler{
		"/fails": func(context.Context, *inventory.View, *request) (answer, error) {
			return answer{}, fmt.Errorf("no luck")
		},
	})
	send(router, "/fails", "[]")
	send(router, "/fails", emptyReview)
	g.Expect(lines).To(HaveExactElements(
		And(ContainSubstring(`"status"=400`), ContainSubstring("not an AdmissionReview"), ContainSubstring("fails")),
		And(ContainSubstring(`"status"=503`), ContainSubstring("no luck")),
	))
	for range 1000 {
		send(router, "/fails", "[]")
	}
	g.Expect(len(lines)).To(BeNumerically("<", 500))
}
