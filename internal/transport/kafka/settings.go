// Package kafka is the Kafka source and sink.
package kafka

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/lakejoin/lakejoin/internal/config/endpoint"
	"github.com/lakejoin/lakejoin/internal/transport/kafka/wire"
)

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

const longestTopicName = 249

// service is what differs between Kafka and Event Hubs' endpoint for it.
type service struct {
	eventHubs bool
	// timeout is how long a broker may be silent, and slowestReply how long it may take when nothing is wrong.
	timeout, slowestReply time.Duration
	session, commitEvery  time.Duration
	messageBytes          int
}

var (
	// The size is a broker's default message.max.bytes.
	apacheKafka = service{timeout: 10 * time.Second, session: 10 * time.Second, commitEvery: 100 * time.Millisecond, messageBytes: 1_048_588}
	// The timeout and the session are as Microsoft advises. Event Hubs allows itself 20 s for any request, throttles
	// more than four commits a second, and drops a request over 1,046,528 bytes without an error.
	eventHubs = service{
		eventHubs: true, timeout: time.Minute, slowestReply: 25 * time.Second,
		session: 30 * time.Second, commitEvery: 500 * time.Millisecond, messageBytes: 1_046_000,
	}
)

// parseCluster reads what the URLs of a source and a sink share. Mistakes go to u.
func parseCluster(u *endpoint.URL, getenv func(string) string) (cluster *wire.Cluster, topics []string, s service) {
	seeds := strings.Split(u.Host, ",")
	for _, seed := range seeds {
		host, port, _ := net.SplitHostPort(seed)
		if number, err := strconv.ParseUint(port, 10, 16); host == "" || err != nil || number == 0 {
			u.Mistake("broker %q is not HOST:PORT, as in kafka://broker:9092/TOPIC", seed)
		}
	}
	topics = slices.Compact(slices.Sorted(strings.SplitSeq(u.Name, ",")))
	for _, topic := range topics {
		if topic == "" {
			u.Mistake("the URL names no topic, as in kafka://broker:9092/TOPIC")
		} else if !topicName.MatchString(topic) || len(topic) > longestTopicName {
			u.Mistake("topic %q may hold only letters, digits, dots, dashes and underscores, and at most %d", topic, longestTopicName)
		}
	}
	s = apacheKafka
	if strings.Contains(u.Host, ".servicebus.") || getenv(u.Role.Variable("USERNAME")) == "$ConnectionString" {
		s = eventHubs
	}
	return wire.NewCluster(seeds, parseLogin(u, getenv), s.timeout), topics, s
}

var eventHubsRoles = map[string]string{"Read": "Azure Event Hubs Data Receiver", "Write": "Azure Event Hubs Data Sender"}

// withACL adds the ACL or role that mends err, if it is a refusal for want of one.
func withACL(err error, operation string) error {
	if errors.Is(err, kafka.TopicAuthorizationFailed) {
		return fmt.Errorf("%w; grant the login the ACL %s on the topic, or on Event Hubs the role %s", err, operation, eventHubsRoles[operation])
	}
	return err
}
