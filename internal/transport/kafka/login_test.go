package kafka

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakejoin/lakejoin/internal/config/endpoint"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

func loginEnv(user, password string) func(string) string {
	return func(name string) string {
		return map[string]string{
			"LAKEJOIN_SINK_USERNAME": user, "LAKEJOIN_SINK_PASSWORD": password,
			"LAKEJOIN_SOURCE_USERNAME": user, "LAKEJOIN_SOURCE_PASSWORD": password,
		}[name]
	}
}

// identity is a self-signed certificate that serves as authority, server and client.
type identity struct {
	certificate, key string
	keyPEM           []byte
	config           *tls.Config
}

func newIdentity(t *testing.T) identity {
	t.Helper()
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key))})
	id := identity{keyPEM: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})}
	id.certificate, id.key = save(t, certPEM), save(t, id.keyPEM)
	id.config = &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(certPEM, id.keyPEM))}, ClientCAs: x509.NewCertPool()}
	id.config.ClientCAs.AppendCertsFromPEM(certPEM)
	return id
}

func save(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// passesThrough writes an event and drains it, both with the same login.
func passesThrough(t *testing.T, url string, getenv func(string) string) {
	t.Helper()
	wantDelivered(t, write(t, url, getenv, pipeline.Message{Body: []byte("in")}))
	c := consume(url + "&group=g")
	c.getenv = getenv
	c.drains(t, "in")
}

// isRetried checks that a write fails for the named cause, and not as the event's fault.
func isRetried(t *testing.T, url string, getenv func(string) string, says string) {
	t.Helper()
	result := write(t, url, getenv, pipeline.Message{})[0]
	if _, fault := result.Err.(*pipeline.Fault); result.Settled() || fault || //nolint:errorlint // a sink never wraps a fault
		!strings.Contains(result.Err.Error(), says) || strings.Contains(result.Err.Error(), "hunter2") {
		t.Errorf("got %+v, want an error with %q", result, says)
	}
}

func TestSASL(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		server := broker(t, 1, kfake.EnableSASL(), kfake.Superuser(strings.ToUpper(mechanism), "$ConnectionString", "pass²;=/"))
		url := server.URL("in?sasl=" + mechanism)
		passesThrough(t, url, loginEnv("$ConnectionString", "pass²;=/"))
		isRetried(t, url, loginEnv("$ConnectionString", "hunter2"), "LAKEJOIN_SINK_PASSWORD")
		isRetried(t, server.URL("in"), noEnv, "set sasl")
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	server := broker(t, 1, kfake.TLS(id.config))
	passesThrough(t, server.URL("in?tls-ca="+id.certificate), noEnv)
	isRetried(t, server.URL("in?tls=true"), noEnv, "set tls-ca")
	isRetried(t, server.URL("in"), noEnv, "tls")

	mutual := id.config.Clone()
	mutual.ClientAuth = tls.RequireAndVerifyClientCert
	url := broker(t, 1, kfake.TLS(mutual)).URL("in?tls-ca=" + id.certificate)
	passesThrough(t, url+"&tls-cert="+id.certificate+"&tls-key="+id.key, noEnv)
	isRetried(t, url, noEnv, "tls-cert")
}

func TestAKeyInPlaceOfItsPathIsNotEchoed(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	line := strings.Split(string(id.keyPEM), "\n")[2]
	for _, parameter := range []string{"tls-key", "tls-cert", "tls-ca"} {
		for _, pasted := range []string{string(id.keyPEM), line} {
			_, err := NewSource("kafka://h:1/t?group=g&"+parameter+"="+url.PathEscape(pasted), noEnv, false)
			if said := err.Error(); !strings.Contains(said, parameter+" must be the path of a PEM file") || strings.Contains(said, line[:8]) {
				t.Errorf("said %s", said)
			}
		}
	}
}

func TestAConnectionIsReplacedBeforeItsLoginLapses(t *testing.T) {
	t.Parallel()
	server := broker(t, 1, kfake.EnableSASL(), kfake.Superuser("PLAIN", "me", "right"), kfake.BrokerConfigs(map[string]string{"connections.max.reauth.ms": "2000"}))
	logins := server.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.SASLAuthenticate}, Observe: true, Count: -1})
	sink := produce(t, server.URL("in?sasl=plain"), loginEnv("me", "right"))
	wantDelivered(t, sink.write(t, pipeline.Message{}))
	before := logins.Hits()
	time.Sleep(1700 * time.Millisecond) // the broker would still take the old one
	if wantDelivered(t, sink.write(t, pipeline.Message{})); logins.Hits() == before {
		t.Error("it did not log in again")
	}
}

func TestGoogleManagedKafka(t *testing.T) {
	const account = "worker@project.iam.gserviceaccount.com"
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"fresh-token","token_type":"Bearer","expires_in":3600}`)
	}))
	defer tokens.Close()
	id := newIdentity(t)
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", save(t, must(json.Marshal(map[string]string{
		"type": "service_account", "client_email": account, "private_key": string(id.keyPEM), "token_uri": tokens.URL,
		"universe_domain": "googleapis.com",
	}))))
	server := broker(t, 1, kfake.TLS(id.config), kfake.EnableSASL(), kfake.Superuser("PLAIN", account, "fresh-token"))
	passesThrough(t, server.URL("in?sasl=gcp&tls-ca="+id.certificate), noEnv)
}

func TestWhatIsNoBrokerIsNamed(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(http.NotFoundHandler())
	address := web.Listener.Addr().String()
	isRetried(t, "kafka://"+address+"/in", noEnv, "no Kafka greeting")
	web.Close()
	isRetried(t, "kafka://"+address+"/in", noEnv, "--sink: cannot connect to broker "+address)
	wantDelivered(t, write(t, "kafka://"+address+","+broker(t, 1).Brokers()+"/in", noEnv, pipeline.Message{}))
}

func TestURLMistakesComeTogether(t *testing.T) {
	t.Parallel()
	_, source := NewSource("kafka://me:hunter2@host/a b?start=noon&sasl=plain&tls-cert=x&grop=g&session-timeout=1", noEnv, false)
	_, sink := NewSink(endpoint.DeadLetter, "kafka://n.servicebus.windows.net:9093/a,"+strings.Repeat("b", 250)+"?compression=zstd&max-message-bytes=1MB&group=g", noEnv, slog.Default())
	said := source.Error() + sink.Error()
	for _, want := range []string{
		"no login", "HOST:PORT", `"a b"`, "start=noon", "LAKEJOIN_SOURCE_PASSWORD", "go together", `"grop"`, "?group=NAME", "session-timeout=1",
		"--dead-letter: only a source", "at most 249", "Event Hubs", "max-message-bytes=1MB", `"group"`,
	} {
		if !strings.Contains(said, want) {
			t.Errorf("no word of %q in:\n%s", want, said)
		}
	}
	if strings.Contains(said, "hunter2") {
		t.Error("the password is quoted")
	}
}
