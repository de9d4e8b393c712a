package pubsub

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"regexp"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lakejoin/lakejoin/internal/auth"
	"github.com/lakejoin/lakejoin/internal/config/endpoint"
)

const (
	defaultEndpoint  = "pubsub.googleapis.com:443"
	emulatorVariable = "PUBSUB_EMULATOR_HOST"
	scope            = "https://www.googleapis.com/auth/pubsub"
)

// kind is what differs between a topic and a subscription.
type kind struct{ noun, permission, iamRole string }

var (
	topicKind        = kind{"topic", "pubsub.topics.publish", "roles/pubsub.publisher"}
	subscriptionKind = kind{"subscription", "pubsub.subscriptions.consume", "roles/pubsub.subscriber"}

	// A project may be scoped by a domain, as in example.com:shop.
	projectPattern = regexp.MustCompile(`^[\w.:-]+$`)
	namePattern    = regexp.MustCompile(`^[\w.~+%-]+$`)
)

const longestName = 255

// target is a topic or a subscription, with the address and the login that reach it.
type target struct {
	kind     kind
	role     endpoint.Role
	project  string
	resource string // projects/P/topics/T or projects/P/subscriptions/S
	address  string
	tls      *tls.Config  // nil for an emulator, which also takes no login
	login    *auth.Google // nil for Google's default credentials

	quietLimit time.Duration
}

// parseTarget reads what all Pub/Sub URLs share, and leaves its mistakes in u.
func parseTarget(u *endpoint.URL, k kind, getenv func(string) string) target {
	if !projectPattern.MatchString(u.Host) || !namePattern.MatchString(u.Name) || len(u.Name) > longestName {
		u.Mistake("write pubsub://PROJECT/NAME, with the project's id and the %s's short name (letters, digits and -_.~+%%)", k.noun)
	}
	t := target{kind: k, role: u.Role, project: u.Host, resource: "projects/" + u.Host + "/" + k.noun + "s/" + u.Name, quietLimit: quietLimit}
	file, setting := u.Text("credentials"), "credentials"
	t.address = cmp.Or(u.Text("endpoint"), defaultEndpoint)
	if _, _, err := net.SplitHostPort(t.address); err != nil {
		u.Mistake("endpoint=%s is not HOST:PORT", t.address)
	}
	if emulator := getenv(emulatorVariable); emulator != "" {
		if _, _, err := net.SplitHostPort(emulator); err != nil || endpoint.Scheme(emulator) != "" {
			u.Mistake("%s=%s is not HOST:PORT", emulatorVariable, emulator)
		}
		t.address = emulator
		return t
	}
	t.tls = &tls.Config{MinVersion: tls.VersionTLS12}
	if file == "" {
		file, setting = getenv(auth.GoogleFileVariable), auth.GoogleFileVariable
	}
	if file != "" {
		var err error
		if t.login, err = auth.FindGoogle(file, scope); err != nil {
			u.Mistake("%s: %v", setting, err)
		}
	}
	return t
}

// describe returns an error that names the resource and the remedy, and keeps err's status code.
func (t *target) describe(err error) error {
	if err == nil {
		return nil
	}
	return &callError{text: fmt.Sprintf("Pub/Sub %s %s (%s): %s", t.kind.noun, t.resource, t.role.Flag(), t.remedy(err)), cause: err}
}

func (t *target) remedy(err error) string {
	answer := status.Convert(err)
	server := t.address
	if t.tls == nil {
		server += " (" + emulatorVariable + ")"
	}
	switch answer.Code() {
	case codes.NotFound:
		return "it does not exist; create it, or mend the project and name in the URL"
	case codes.PermissionDenied:
		return fmt.Sprintf("permission denied; the account needs %s on it: %s", t.kind.iamRole, answer.Message())
	case codes.Unauthenticated:
		return fmt.Sprintf("the login was refused; check credentials=FILE or %s: %s", auth.GoogleFileVariable, answer.Message())
	case codes.Unavailable:
		return fmt.Sprintf("%s is unreachable or unavailable: %s", server, answer.Message())
	case codes.DeadlineExceeded:
		return server + " did not answer in time"
	case codes.Unknown:
		return answer.Message()
	default:
		return fmt.Sprintf("%s: %s", answer.Code(), answer.Message())
	}
}

type callError struct {
	text  string
	cause error
}

func (e *callError) Error() string { return e.text }
func (e *callError) Unwrap() error { return e.cause }
