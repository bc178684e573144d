package install

import (
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/node"
)

func (s *site) token(account string) string {
	as, err := s.Cluster.AsServiceAccount(s.Ctx, client.ObjectKey{Namespace: "default", Name: account})
	s.Must(err)
	return as.Config.BearerToken
}

// get returns an answer's status and body.
func (s *site) get(url string, config *tls.Config, token string) (int, string, error) {
	request, err := http.NewRequestWithContext(s.Ctx, http.MethodGet, url, nil)
	s.Must(err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, string(body), err
}

// getMetrics asks as the chart's ServiceMonitor does.
func (s *site) getMetrics(pod *node.Pod, token string) (int, string) {
	status, body, err := s.get("https://"+pod.Address("metrics")+"/metrics", &tls.Config{InsecureSkipVerify: true}, token)
	s.Must(err)
	return status, body
}

// scrape reads a Pod's metrics with the chart's reader role.
func (s *site) scrape(pod *node.Pod) (body string) {
	s.Must(client.IgnoreAlreadyExists(s.Client.Create(s.Ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "prometheus"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "belay-metrics-reader"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "default", Name: "prometheus"}},
	})))
	token := s.token("prometheus")
	s.Eventually(func() (status int) { status, body = s.getMetrics(pod, token); return status }).Should(Equal(http.StatusOK))
	return body
}

var (
	metricName = regexp.MustCompile(`\b(belay|leader|process|go|workqueue|controller|rest)_\w+`)
	// groupedMetric matches `by (labels) (f(metric`.
	groupedMetric = regexp.MustCompile(`by \(([\w, ]+)\) \((?:\w+\()?(belay_\w+)`)
	word          = regexp.MustCompile(`\w+`)
)

func (s *site) checkMetrics() {
	pods := s.replicas(2)
	status, _ := s.getMetrics(pods[0], "")
	s.Expect(status).To(Equal(http.StatusUnauthorized))
	status, _ = s.getMetrics(pods[0], s.token("tenant"))
	s.Expect(status).To(Equal(http.StatusForbidden))

	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile(filepath.Join(s.Release.Root, "config", "chart", "monitoring", file))
		s.Must(err)
		var series []string
		for _, name := range metricName.FindAllString(string(text), -1) {
			series = append(series, `(?m)^`+name+`[{ ]`)
		}
		for _, match := range groupedMetric.FindAllStringSubmatch(string(text), -1) {
			for _, label := range word.FindAllString(match[1], -1) {
				series = append(series, `(?m)^`+match[2]+`\{(.*,)?`+label+`=`)
			}
		}
		s.Expect(series).NotTo(BeEmpty())
		s.Eventually(func() (missing []string) {
			exported := s.scrape(pods[0]) + s.scrape(pods[1])
			for _, pattern := range series {
				if !regexp.MustCompile(pattern).MatchString(exported) {
					missing = append(missing, pattern)
				}
			}
			return missing
		}).Should(BeEmpty(), file)
	}
	for _, pod := range pods {
		s.Expect(s.scrape(pod)).To(ContainSubstring("\nbelay_certificate_ready 1\n"))
	}
}
