// Package loginserver issues access tokens on loopback: as Microsoft Entra ID, as the managed identity
// of a Container App or a VM, and as an OAuth issuer. Its refusals quote the secret that they were sent.
package loginserver

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"
)

// The one tenant, and its client's secret, which is also the identity header and a part of every token.
const (
	Tenant = "tenant"
	Secret = "hunter2"
)

// Server is a running issuer.
type Server struct {
	// Secure is Entra ID's authority. Plain serves the same without TLS, as a managed identity's endpoint does.
	Secure, Plain *httptest.Server
	// ClientID differs for each server, because Azure's SDK keeps managed identities' tokens for the whole process.
	ClientID string

	mu        sync.Mutex
	life      time.Duration
	status    int
	assertion string
	grants    map[string]grant
	issued    int
}

type grant struct {
	audience string
	expiry   time.Time
}

// Start starts an issuer whose tokens last four minutes, which is too short for Azure's SDK to keep them.
func Start() *Server {
	s := &Server{ClientID: "client-" + rand.Text(), life: 4 * time.Minute, grants: map[string]grant{}}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /tenant/v2.0/.well-known/openid-configuration", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"issuer":"%[1]s/v2.0","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token"}`, "https://"+r.Host+"/"+Tenant)
	})
	routes.HandleFunc("POST /tenant/token", s.clientCredentials)
	routes.HandleFunc("GET /msi/token", func(w http.ResponseWriter, r *http.Request) {
		s.managed(w, r, "message", r.Header.Get("X-Identity-Header") == Secret && r.FormValue("api-version") == "2019-08-01")
	})
	routes.HandleFunc("GET /metadata/identity/oauth2/token", func(w http.ResponseWriter, r *http.Request) {
		s.managed(w, r, "error_description", r.Header.Get("Metadata") == "true")
	})
	s.Secure, s.Plain = httptest.NewUnstartedServer(routes), httptest.NewServer(routes)
	s.Secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Secure.StartTLS()
	return s
}

// Close stops the issuer. Its tokens stay valid.
func (s *Server) Close() {
	s.Secure.Close()
	s.Plain.Close()
}

// TokenURL takes client credentials, over TLS.
func (s *Server) TokenURL() string { return s.Secure.URL + "/tenant/token" }

// Authority returns the PEM certificate that a client of Secure must trust.
func (s *Server) Authority() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Secure.Certificate().Raw})
}

// ContainerApp returns the variables of an app with a user-assigned identity.
func (s *Server) ContainerApp() map[string]string {
	return map[string]string{"IDENTITY_ENDPOINT": s.Plain.URL + "/msi/token", "IDENTITY_HEADER": Secret, "AZURE_CLIENT_ID": s.ClientID}
}

// App returns the variables that name Entra ID and the client, with no proof of being it.
func (s *Server) App() map[string]string {
	return map[string]string{"AZURE_AUTHORITY_HOST": s.Secure.URL, "AZURE_TENANT_ID": Tenant, "AZURE_CLIENT_ID": s.ClientID}
}

// SetClientID changes ClientID while the server runs.
func (s *Server) SetClientID(id string) { s.locked(func() { s.ClientID = id }) }

// SetLife sets how long new tokens last, in whole seconds.
func (s *Server) SetLife(life time.Duration) { s.locked(func() { s.life = life }) }

// Fail answers every request for a token with an HTTP status, until it is given 0.
func (s *Server) Fail(status int) { s.locked(func() { s.status = status }) }

// Trust sets the one assertion that federation takes.
func (s *Server) Trust(assertion string) { s.locked(func() { s.assertion = assertion }) }

// Revoke makes all tokens so far invalid.
func (s *Server) Revoke() { s.locked(func() { clear(s.grants) }) }

// Issued counts the tokens so far.
func (s *Server) Issued() (n int) {
	s.locked(func() { n = s.issued })
	return n
}

// Verify returns when a token expires, or why a server of that audience must refuse it.
// A token's audience is the one asked for, or else its resource or scope without /.default.
func (s *Server) Verify(token, audience string) (time.Time, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch g := s.grants[token]; {
	case time.Now().After(g.expiry):
		return time.Time{}, fmt.Errorf("%s is expired or unknown", token)
	case g.audience != audience:
		return time.Time{}, fmt.Errorf("%s is for the audience %s", token, g.audience)
	default:
		return g.expiry, nil
	}
}

func (s *Server) locked(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	work()
}

func (s *Server) clientCredentials(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id, secret, _ := r.BasicAuth()
	id, secret, assertion := id+r.FormValue("client_id"), secret+r.FormValue("client_secret"), r.FormValue("client_assertion")
	proven := secret == Secret || assertion != "" && assertion == s.assertion
	if s.status != 0 || !proven || id != s.ClientID || r.FormValue("grant_type") != "client_credentials" {
		answer(w, cmp.Or(s.status, http.StatusUnauthorized),
			map[string]any{"error": "invalid_client", "error_description": "AADSTS7000215: " + secret + assertion + " will not do. Trace ID: 1"})
		return
	}
	scope, _, _ := strings.Cut(r.FormValue("scope"), " ")
	token, _ := s.issue(cmp.Or(r.FormValue("audience"), strings.TrimSuffix(scope, "/.default")))
	answer(w, http.StatusOK, map[string]any{"token_type": "Bearer", "access_token": token, "expires_in": s.life / time.Second})
}

// managed serves the user-assigned identity of ClientID, and the system-assigned one. A refusal's text goes in field.
func (s *Server) managed(w http.ResponseWriter, r *http.Request, field string, proven bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.status != 0 || !proven || cmp.Or(r.FormValue("client_id"), s.ClientID) != s.ClientID {
		answer(w, cmp.Or(s.status, http.StatusBadRequest), map[string]any{field: "Identity not found " + r.Header.Get("X-Identity-Header")})
		return
	}
	token, expiry := s.issue(r.FormValue("resource"))
	answer(w, http.StatusOK, map[string]any{"token_type": "Bearer", "access_token": token, "expires_on": fmt.Sprint(expiry.Unix()), "resource": r.FormValue("resource")})
}

func (s *Server) issue(audience string) (token string, expiry time.Time) {
	s.issued++
	token, expiry = Secret+"-"+rand.Text(), time.Now().Add(s.life)
	s.grants[token] = grant{strings.TrimSuffix(audience, "/"), expiry}
	return token, expiry
}

func answer(w http.ResponseWriter, status int, fields map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(fields) // the client may be gone
}
