package service

import (
	"context"
	"io"
	"net"
	"time"
)

// balancer stands in for a Service: it hands each new connection to the next ready replica.
type balancer struct {
	listener net.Listener
	replicas []*Replica
}

func startBalancer(replicas []*Replica) (*balancer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b := &balancer{listener: listener, replicas: replicas}
	go func() {
		for turn := 0; ; turn++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go b.forward(conn, turn)
		}
	}()
	return b, nil
}

func (b *balancer) forward(conn net.Conn, turn int) {
	defer func() { _ = conn.Close() }()
	for i := range b.replicas {
		backend, err := dialIfReady(b.replicas[(turn+i)%len(b.replicas)])
		if err != nil {
			continue
		}
		go func() {
			_, _ = io.Copy(backend, conn)
			_ = backend.Close()
		}()
		_, _ = io.Copy(conn, backend)
		return
	}
}

func dialIfReady(r *Replica) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if err := r.Probe(ctx, "/readyz"); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "tcp", r.WebhookAddress)
}
