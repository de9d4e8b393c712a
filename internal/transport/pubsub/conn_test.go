package pubsub

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/lakejoin/lakejoin/internal/auth"
	"github.com/lakejoin/lakejoin/internal/config/endpoint"
	"github.com/lakejoin/lakejoin/internal/transport"
	"github.com/lakejoin/lakejoin/local/pubsubserver"
)

func environment(variables texts) func(string) string {
	return func(name string) string { return variables[name] }
}

func saved(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "login.json")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestMistakes(t *testing.T) {
	emulator := texts{emulatorVariable: "127.0.0.1:1"}
	for _, c := range []struct {
		url       string
		variables texts
		want      []string
	}{
		{"pubsub://p", emulator, []string{"--dead-letter", "pubsub://PROJECT/NAME"}},
		{"pubsub://p/" + strings.Repeat("t", 256), emulator, []string{"pubsub://PROJECT/NAME"}},
		{"pubsub://projects/p/topics/t", emulator, []string{"short name"}},
		{"pubsub://p/t?ordering=yes&metadata=maybe&topic=x&endpoint=host", emulator, []string{"ordering=yes", "metadata=maybe", `"topic"`, "endpoint=host"}},
		{"pubsub://p/t", texts{emulatorVariable: "http://localhost"}, []string{emulatorVariable, "HOST:PORT"}},
		{"pubsub://p/t?credentials=absent.json", nil, []string{"credentials: it must be a file's path", "no such file"}},
		{"pubsub://p/t", texts{auth.GoogleFileVariable: saved(t, "secret")}, []string{auth.GoogleFileVariable, "not a Google credentials file"}},
		{"pubsub://p/t", texts{auth.GoogleFileVariable: `{"private_key":"secret"}`}, []string{"not its content"}},
	} {
		_, err := NewSink(endpoint.DeadLetter, c.url, environment(c.variables))
		if wantError(t, err, c.want...); strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%v shows a secret", err)
		}
	}
	_, err := NewSource("pubsub://p/s?ordering=key", environment(emulator))
	wantError(t, err, "--source", `"ordering"`)
}

func TestEmulatorNeedsNoLogin(t *testing.T) {
	f := newFixture(t, pubsubserver.Subscription{})
	wantOutcomes(t, write(t, f.sink("credentials=absent.json"), records(1, 1)...), "d")
}

// guardedTopic takes a publish only with the right token and routing header.
type guardedTopic struct {
	pubsubpb.UnimplementedPublisherServer
}

func (*guardedTopic) Publish(ctx context.Context, _ *pubsubpb.PublishRequest) (*pubsubpb.PublishResponse, error) {
	headers, _ := metadata.FromIncomingContext(ctx)
	got := fmt.Sprint(headers["authorization"], headers["x-goog-user-project"], headers["x-goog-request-params"])
	if got != "[Bearer granted] [billing] [topic=projects%2Fp%2Ftopics%2Fevents]" {
		return nil, status.Error(codes.PermissionDenied, got)
	}
	return &pubsubpb.PublishResponse{MessageIds: []string{"1"}}, nil
}

func TestCredentialsFile(t *testing.T) {
	var allowed atomic.Bool
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Connection", "close")
		if !allowed.Load() || r.FormValue("subject_token") != "secret" {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `{"error":"invalid_grant"}`)
			return
		}
		fmt.Fprint(w, `{"access_token":"granted","token_type":"Bearer","expires_in":3600}`)
	}))
	defer tokens.Close()
	service := grpc.NewServer()
	defer service.Stop()
	pubsubpb.RegisterPublisherServer(service, &guardedTopic{})
	front := httptest.NewUnstartedServer(service)
	front.EnableHTTP2 = true
	front.StartTLS()
	defer front.Close()

	file := saved(t, fmt.Sprintf(`{"type":"external_account","audience":"test","subject_token_type":"urn:ietf:params:oauth:token-type:jwt",
		"token_url":%q,"credential_source":{"file":%q},"quota_project_id":"billing"}`, tokens.URL, saved(t, "secret")))
	url := "pubsub://p/events?endpoint=" + front.Listener.Addr().String()
	for url, variables := range map[string]texts{
		url + "&credentials=" + file: {auth.GoogleFileVariable: "absent.json"},
		url:                          {auth.GoogleFileVariable: file},
	} {
		opened, err := NewSink(endpoint.Sink, url, environment(variables))
		must(t, err)
		s := opened.(*sink)
		s.tls.RootCAs = x509.NewCertPool()
		s.tls.RootCAs.AddCert(front.Certificate())

		allowed.Store(false)
		results := write(t, s, records(1, 1)...)
		wantOutcomes(t, results, "p")
		if wantError(t, results[0].Err, "the login was refused", "invalid_grant"); strings.Contains(results[0].Err.Error(), "secret") {
			t.Errorf("%v shows a secret", results[0].Err)
		}
		allowed.Store(true)
		must(t, write(t, s, records(1, 1)...)[0].Err)
		must(t, s.Close())
	}
}

func TestCheck(t *testing.T) {
	f := newFixture(t, pubsubserver.Subscription{Ordered: true})
	f.fill(0, 1, 0)
	leastPrivilege := func(granted bool) pubsubserver.Hook {
		return func(_ context.Context, call *pubsubserver.Call) error {
			if call.Method != "TestIamPermissions" {
				return status.Error(codes.PermissionDenied, "no")
			}
			if call.Response = (&iampb.TestIamPermissionsResponse{}); granted {
				return call.Serve()
			}
			return nil
		}
	}
	for e, want := range map[transport.Endpoint]struct{ facts, role string }{
		f.source(): {"topic " + testTopic + "; ack deadline 10 s; ordered", "roles/pubsub.subscriber"},
		f.sink(""): {testTopic + " at " + f.Addr(), "roles/pubsub.publisher"},
	} {
		says := func(words string) {
			t.Helper()
			if got, err := e.Check(t.Context()); !strings.Contains(got, words) {
				t.Errorf("Check gave %q and %v, want %q", got, err, words)
			}
		}
		f.refuse("TestIamPermissions", codes.Unimplemented)
		says(want.facts)
		f.Intercept(leastPrivilege(true))
		says("hidden")
		f.Intercept(leastPrivilege(false))
		_, err := e.Check(t.Context())
		wantError(t, err, want.role)
	}
	f.Intercept(nil)
	f.wantStats(pubsubserver.Stats{Backlog: 1})

	must(t, f.DeleteSubscription(testSubscription))
	_, err := f.source().Check(t.Context())
	wantError(t, err, "does not exist")
	nobody := httptest.NewServer(http.NotFoundHandler())
	defer nobody.Close()
	must(t, f.CreateSubscription(pubsubserver.Subscription{Name: testSubscription, Topic: testTopic, PushEndpoint: nobody.URL}))
	_, err = f.source().Check(t.Context())
	wantError(t, err, "name a pull subscription")
}
