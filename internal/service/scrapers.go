package service

import (
	"context"
	"crypto/sha256"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	authentication "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"belay.dev/belay/internal/kube"
)

const (
	rememberedScrapers = 256
	rememberAllowed    = time.Minute
	rememberRefused    = 10 * time.Second
)

// scrapers lets those read the metrics whom the API server knows and allows to.
// controller-runtime has such a filter, but it links gRPC and OpenTelemetry into every replica's memory.
type scrapers struct {
	tokens   authentication.TokenReviewInterface
	access   authorization.SubjectAccessReviewInterface
	verdicts *cache.LRUExpireCache
}

type scrape struct {
	token      [sha256.Size]byte
	verb, path string
}

func admitScrapers(cfg *rest.Config, client *http.Client) (metricsserver.Filter, error) {
	tokens, err := authentication.NewForConfigAndClient(cfg, client)
	if err != nil {
		return nil, err
	}
	access, err := authorization.NewForConfigAndClient(cfg, client)
	if err != nil {
		return nil, err
	}
	s := &scrapers{tokens.TokenReviews(), access.SubjectAccessReviews(), cache.NewLRUExpireCache(rememberedScrapers)}
	return func(log logr.Logger, next http.Handler) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch status, err := s.judge(r); {
			case err != nil:
				log.Error(err, "Checking a request for metrics failed")
				http.Error(w, "the API server could not be asked about this request", http.StatusInternalServerError)
			case status != http.StatusOK:
				http.Error(w, http.StatusText(status), status)
			default:
				next.ServeHTTP(w, r)
			}
		}), nil
	}, nil
}

// judge returns 200, 401 or 403.
func (s *scrapers) judge(r *http.Request) (int, error) {
	words := strings.Fields(r.Header.Get("Authorization"))
	if len(words) != 2 || !strings.EqualFold(words[0], "bearer") {
		return http.StatusUnauthorized, nil
	}
	key := scrape{sha256.Sum256([]byte(words[1])), strings.ToLower(r.Method), r.URL.Path}
	if status, ok := s.verdicts.Get(key); ok {
		return status.(int), nil
	}
	status, err := s.ask(r.Context(), words[1], &authorizationv1.NonResourceAttributes{Verb: key.verb, Path: key.path})
	if status == http.StatusOK {
		s.verdicts.Add(key, status, rememberAllowed)
	} else if err == nil {
		s.verdicts.Add(key, status, rememberRefused)
	}
	return status, err
}

func (s *scrapers) ask(ctx context.Context, token string, action *authorizationv1.NonResourceAttributes) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	who, err := s.tokens.Create(ctx, &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil || !who.Status.Authenticated {
		return http.StatusUnauthorized, err
	}
	user := who.Status.User
	question := authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{}, NonResourceAttributes: action,
	}
	for key, values := range user.Extra {
		question.Extra[key] = authorizationv1.ExtraValue(values)
	}
	answer, err := s.access.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: question}, metav1.CreateOptions{})
	if err != nil || !answer.Status.Allowed {
		return http.StatusForbidden, err
	}
	return http.StatusOK, nil
}
