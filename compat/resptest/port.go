package resptest

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// claims keeps the sockets that mark ports as taken from being collected.
var claims sync.Map

// FreePort returns a port of the loopback interface that nothing listens on, and that stays free for
// as long as this process runs. It lies below the range that the system gives to connections, and
// other callers, in any process, see that the UDP port of that number is taken.
func FreePort() int {
	const lowest, count, tries = 12000, 18000, 10000
	for range tries {
		port := lowest + rand.IntN(count)
		addr := "127.0.0.1:" + strconv.Itoa(port)
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		claims.Store(port, claim)
		if listener, err := net.Listen("tcp", addr); err == nil && listener.Close() == nil {
			return port
		}
	}
	panic("resptest: no port is free")
}
