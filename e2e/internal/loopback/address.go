// Package loopback provides addresses and certificates for servers on 127.0.0.1.
package loopback

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

var (
	mu       sync.Mutex
	reserved []net.PacketConn
)

// Address returns a free "127.0.0.1:PORT" that stays free while its server restarts.
//
// The port lies below the range that the kernel gives to outgoing connections.
// Holding the UDP port of that number until this process ends keeps it from
// other callers, in any process.
func Address() (string, error) {
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(18000))
		token, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		probe, err := net.Listen("tcp", address)
		if err != nil {
			_ = token.Close()
			continue
		}
		mu.Lock()
		reserved = append(reserved, token)
		mu.Unlock()
		return address, probe.Close()
	}
	return "", errors.New("no free port on 127.0.0.1")
}
