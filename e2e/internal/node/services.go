package node

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection:
      proxyProtocol: HTTPConnect
      transport:
        uds: {udsName: %q}
`

// APIServerFlag makes the API server reach Services through this node. So
// webhooks are called by Service name on port 443, which takes no privilege.
func (n *Node) APIServerFlag() string {
	return "--egress-selector-config-file=" + filepath.Join(n.socketDir, "egress.yaml")
}

func (n *Node) listen() (err error) {
	// A socket's path has to be short.
	if n.socketDir, err = os.MkdirTemp("", "node"); err != nil {
		return err
	}
	socket := filepath.Join(n.socketDir, "socket")
	if n.listener, err = net.Listen("unix", socket); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(n.socketDir, "egress.yaml"), fmt.Appendf(nil, egressConfig, socket), 0o600)
}

func (n *Node) route(ctx context.Context) {
	for {
		conn, err := n.listener.Accept()
		if err != nil {
			return
		}
		n.running.Go(func() { n.tunnel(ctx, conn) })
	}
}

func (n *Node) tunnel(ctx context.Context, conn net.Conn) {
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	incoming := bufio.NewReader(conn)
	request, err := http.ReadRequest(incoming)
	if err != nil {
		return
	}
	backend, err := n.dialService(ctx, request.RequestURI)
	if err != nil {
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 503 %v\r\n\r\n", err)
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	n.running.Go(func() {
		_, _ = io.Copy(backend, incoming)
		_ = backend.Close()
	})
	_, _ = io.Copy(conn, backend)
}

// dialService connects to one of the ready Pods behind a Service's address.
func (n *Node) dialService(ctx context.Context, address string) (net.Conn, error) {
	var services corev1.ServiceList
	if err := n.admin.Client.List(ctx, &services); err != nil {
		return nil, err
	}
	var backends []string
	for _, service := range services.Items {
		for _, port := range service.Spec.Ports {
			if net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(port.Port))) != address {
				continue
			}
			for _, pod := range n.Running() {
				selected := pod.Object.Namespace == service.Namespace && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Object.Labels))
				if selected && pod.Ready() {
					backends = append(backends, pod.Address(port.TargetPort.String()))
				}
			}
		}
	}
	if len(backends) == 0 {
		return nil, fmt.Errorf("no ready Pod behind %s", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", backends[rand.IntN(len(backends))])
}
