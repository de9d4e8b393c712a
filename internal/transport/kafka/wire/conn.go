// Package wire sends kafka-go's protocol messages to the brokers of one cluster.
//
// It stands in for kafka-go's Transport, whose requests go on after they are
// cancelled and whose metadata cannot be refreshed when a leader moves.
package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
)

const (
	clientID = "lakejoin"
	maxReply = 256 << 20
	tlsAlert = 0x15
)

// newestVersion caps some APIs at what is needed. Above version 0, kafka-go swaps the error
// code and the throttle time of a heartbeat and of a leave, and so hides a rebalance.
var newestVersion = map[protocol.ApiKey]int16{
	protocol.Heartbeat: 0, protocol.LeaveGroup: 0, protocol.JoinGroup: 5, protocol.SyncGroup: 3, protocol.ListOffsets: 3,
	protocol.InitProducerId: 1, protocol.DescribeGroups: 4,
}

var (
	// ErrUnsupported says that the broker does not know a request, or only an old form of it.
	ErrUnsupported = errors.New("it is too old for the request")
	errHungUp      = errors.New("it closed the connection")
)

// conn is one connection, with one request at a time.
type conn struct {
	address string
	socket  *socket
	// stream is the socket, or TLS over it.
	stream   net.Conn
	reader   *bufio.Reader
	versions map[protocol.ApiKey]int16
	// encoded is the last request, without its batches.
	encoded bytes.Buffer
	// epochs is set for Kafka 2.4 and later, whose leader epochs can be trusted.
	epochs bool
	lastID int32
	// idleSince is when it was last used. loginEnds, unless zero, is shortly before the broker would cut it.
	idleSince, loginEnds time.Time
	// throttle is how long the last reply asked the client to send nothing more.
	throttle time.Duration
}

func dial(ctx context.Context, address string, login Login, timeout time.Duration) (*conn, error) {
	login, err := login.withToken(ctx)
	if err != nil {
		return nil, err
	}
	tcp, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &conn{address: address, socket: &socket{Conn: tcp}, versions: map[protocol.ApiKey]int16{}}
	if err := c.within(ctx, timeout, func() error { return c.open(ctx, login) }); err != nil {
		tcp.Close()
		return nil, err
	}
	return c, nil
}

func (c *conn) open(ctx context.Context, login Login) error {
	c.stream = c.socket
	if login.TLS != nil {
		config := login.TLS.Clone()
		config.ServerName, _, _ = net.SplitHostPort(c.address)
		secure := tls.Client(c.socket, config)
		err := secure.HandshakeContext(ctx)
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return fmt.Errorf("%w; set tls-ca to its certificate authority", err)
		}
		if err != nil {
			return err
		}
		c.stream = secure
	}
	c.reader = bufio.NewReader(c.stream)
	if err := c.greet(); err != nil {
		return fmt.Errorf("no Kafka greeting (check the port, tls and tls-cert): %w", err)
	}
	if login.SASL == nil {
		return nil
	}
	err := c.authenticate(ctx, login)
	if err != nil && !errors.Is(err, errNoAnswer) { // silence says nothing of the settings
		return fmt.Errorf("SASL login failed (check sasl, %s): %w", login.Settings, err)
	}
	return err
}

func (c *conn) greet() error {
	c.versions[protocol.ApiVersions] = 0
	offered, err := roundTrip[*apiversions.Response](c, &apiversions.Request{})
	if err != nil {
		return err
	}
	for _, api := range offered.ApiKeys {
		key, newest := protocol.ApiKey(api.ApiKey), api.MaxVersion
		if key == protocol.Metadata {
			c.epochs = newest >= 9
		}
		if limit, capped := newestVersion[key]; capped {
			newest = min(newest, limit)
		}
		c.versions[key] = key.SelectVersion(api.MinVersion, newest)
	}
	c.epochs = c.epochs && c.versions[protocol.OffsetForLeaderEpoch] > 0
	return Code(offered.ErrorCode)
}

// within runs work on the socket, and cuts it short when ctx ends or the broker is silent for so long.
// After an error the connection is of no further use.
func (c *conn) within(ctx context.Context, silence time.Duration, work func() error) error {
	c.socket.silence, c.throttle = silence, 0
	forget := context.AfterFunc(ctx, func() { c.socket.Close() })
	err := work()
	switch closed := !forget(); {
	case closed && errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case closed:
		return errNoAnswer
	}
	return err
}

// send writes a request, with the batches of a produce request, and waits for the head of its reply, which it leaves unread.
// It returns the reply's size, with the four bytes that state it.
func (c *conn) send(request protocol.Message, batches ...*Batch) (int, error) {
	version, known := c.versions[request.ApiKey()]
	if !known {
		return 0, ErrUnsupported
	}
	c.lastID++
	var head []byte
	c.encoded.Reset()
	err := protocol.WriteRequest(&c.encoded, version, c.lastID, clientID, request)
	if err == nil {
		err = c.write(splice(c.encoded.Bytes(), batches))
	}
	if err == nil {
		head, err = c.reader.Peek(8)
	}
	switch _, broken := errors.AsType[*net.OpError](err); {
	case len(head) > 0 && head[0] == tlsAlert:
		return 0, errors.New("it expects TLS; add tls=true")
	case errors.Is(err, io.EOF):
		return 0, errHungUp
	case broken:
		return 0, fmt.Errorf("%w: %w", errHungUp, err)
	case err != nil:
		return 0, err
	}
	size, id := binary.BigEndian.Uint32(head), int32(binary.BigEndian.Uint32(head[4:]))
	if id != c.lastID || size < 4 || size > maxReply {
		return 0, errors.New("its reply is not Kafka's, or is over 256 MiB")
	}
	return 4 + int(size), nil
}

func (c *conn) write(pieces net.Buffers) (err error) {
	if c.stream == c.socket {
		_, err = c.socket.writeAll(pieces)
		return err
	}
	gathered := bufio.NewWriterSize(c.stream, 16<<10) // TLS would send each small piece by itself
	_, err = pieces.WriteTo(gathered)
	return cmp.Or(err, gathered.Flush())
}

func roundTrip[R protocol.Message](c *conn, request protocol.Message, batches ...*Batch) (reply R, err error) {
	if _, err := c.send(request, batches...); err != nil {
		return reply, err
	}
	_, message, err := protocol.ReadResponse(c.reader, request.ApiKey(), c.versions[request.ApiKey()])
	if err != nil {
		return reply, err
	}
	return message.(R), nil
}

// codeError words an error code briefly. It matches the kafka.Error of that code.
type codeError struct{ code kafka.Error }

func (e codeError) Error() string {
	return fmt.Sprintf("%s (Kafka error %d)", e.code.Title(), int(e.code))
}
func (e codeError) Unwrap() error { return e.code }

// Code returns the error for a reply's error code, or nil for 0.
func Code(code int16) error {
	if code == 0 {
		return nil
	}
	return codeError{kafka.Error(code)}
}
