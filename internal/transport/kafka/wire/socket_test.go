package wire

import (
	"errors"
	"io"
	"net"
	"runtime"
	"testing"
	"time"
)

// pair returns a socket with that patience, and the other end, which buffers little.
func pair(t *testing.T, silence time.Duration) (*socket, net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	far, err := listener.Accept()
	if err = errors.Join(err, far.(*net.TCPConn).SetReadBuffer(64<<10)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close(); far.Close() })
	return &socket{Conn: near, silence: silence}, far
}

func TestASlowRequestOutlastsTheTimeout(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells how much has yet to be sent")
	}
	const size, piece = 3 << 20, 32 << 10
	near, far := pair(t, 700*time.Millisecond)
	go func() {
		for range size / piece { // for about two seconds
			time.Sleep(20 * time.Millisecond)
			_, _ = io.CopyN(io.Discard, far, piece)
		}
		_, _ = far.Write([]byte{1})
	}()
	_, sent := near.Write(make([]byte, size))
	if _, answered := near.Read(make([]byte, 1)); sent != nil || answered != nil {
		t.Fatal(sent, answered)
	}
}

func TestSilenceTimesOutInBothDirections(t *testing.T) {
	near, _ := pair(t, 50*time.Millisecond)
	_, answered := near.Read(make([]byte, 1))
	if _, sent := near.Write(make([]byte, 32<<20)); !errors.Is(sent, errNoAnswer) || !errors.Is(answered, errNoAnswer) {
		t.Fatal(sent, answered)
	}
}
