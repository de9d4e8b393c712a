package deploytest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakejoin/lakejoin/local/kafkaserver"
	"github.com/lakejoin/lakejoin/local/lakeserver"
	"github.com/lakejoin/lakejoin/local/loginserver"
	"github.com/lakejoin/lakejoin/local/process"
)

// containerApp is what a job and an app have in common.
type containerApp struct {
	Secret []struct {
		Name string
		URL  string `json:"key_vault_secret_id"`
	}
	Template []struct {
		Container []struct {
			Args []string
			Env  []struct {
				Name, Value string
				Secret      string `json:"secret_name"`
			}
			Liveness  []containerProbe `json:"liveness_probe"`
			Readiness []containerProbe `json:"readiness_probe"`
		}
	}
}

type containerProbe struct {
	Port int
	Path string
}

// azureCloud is a cloud whose lake admits only the tokens of a managed identity.
type azureCloud struct {
	*cloud
	identity *loginserver.Server
}

func startAzure(t *testing.T) azureCloud {
	t.Helper()
	a := azureCloud{startCloud(t), loginserver.Start()}
	t.Cleanup(a.identity.Close)
	var err error
	a.kafka, err = kafkaserver.Start(kfake.SeedTopics(1, "events", "results", "dead", "sales", "priced"))
	must(t, err)
	t.Cleanup(a.kafka.Close)
	a.lake.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, err := a.identity.Verify(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), "https://storage.azure.com")
			if isS3 := r.Header.Get("X-Amz-Date") != ""; err != nil && !isS3 {
				lakeserver.Fail(w, http.StatusForbidden, "AuthenticationFailed")
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	return a
}

// start runs the image's binary as the platform would. Beside the platform's variables it adds only loopback addresses.
func (a azureCloud) start(t *testing.T, app containerApp, moreArgs ...string) *process.Process {
	t.Helper()
	platform := a.identity.ContainerApp()
	env := append(a.emulators(), "AZURE_STORAGE_CONNECTION_STRING=BlobEndpoint="+a.lake.Endpoint(),
		"IDENTITY_ENDPOINT="+platform["IDENTITY_ENDPOINT"], "IDENTITY_HEADER="+platform["IDENTITY_HEADER"])
	secrets := map[string]string{}
	for _, secret := range app.Secret {
		secrets[secret.Name] = a.secret(path.Base(secret.URL))
	}
	container := app.Template[0].Container[0]
	for _, v := range container.Env {
		env = append(env, v.Name+"="+v.Value+secrets[v.Secret])
	}
	child, err := process.Start(imageBinary(t), env, slices.Concat(container.Args, moreArgs)...)
	must(t, err)
	t.Cleanup(func() {
		child.Stop()
		if t.Failed() {
			t.Log(child.Stderr.String())
		}
	})
	return child
}

func TestWhatTheContainerAppsModuleDeploys(t *testing.T) {
	tools := terraformTools(t)
	imageBinary(t)
	a := startAzure(t)
	p := makePlan(t, tools, "container-apps", map[string]string{
		"Git": "git::file://" + commitCheckout(t) + "//terraform/container-apps", "Brokers": a.kafka.Brokers(), "Lake": a.lake.URL(""),
	})
	a.identity.SetClientID(planned[struct {
		ClientID string `json:"client_id"`
	}](t, p, "drain", "azurerm_user_assigned_identity")[0].ClientID)
	job := planned[containerApp](t, p, "drain", "azurerm_container_app_job")[0]
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()

	t.Run("a drain that may not read the lake fails, and logs what the errors alert reads", func(t *testing.T) {
		must(t, a.kafka.Produce(ctx,
			&kgo.Record{Topic: "events", Value: []byte("u1,i1,view,1")},
			&kgo.Record{Topic: "events", Value: []byte("u2,unknown,view,2")}))
		a.identity.Fail(http.StatusBadRequest)
		defer a.identity.Fail(0)
		drain := a.start(t, job, "--give-up-after", "100ms")
		if status := drain.Wait(ctx).ExitCode(); status != 1 {
			t.Errorf("the drain ended with %d, want 1", status)
		}
		if query := alertQueries(t, p, "drain")["errors"]; len(selectLines(t, query, drain.Stderr.String())) == 0 {
			t.Errorf("no line is selected by %s", query)
		}
	})

	t.Run("the next drain succeeds, though it makes a dead letter", func(t *testing.T) {
		drain := a.start(t, job)
		if status := drain.Wait(ctx).ExitCode(); status != 0 {
			t.Errorf("the drain ended with %d, want 0", status)
		}
		a.expectRecord(t, "results", "(u1,i1,view,1,acme,shoes,100)")
		a.expectRecord(t, "dead", "u2,unknown,view,2")
		checkAlertsAreFed(t, p, "drain", drain.Stderr.String())
	})

	t.Run("a worker passes its probes, and enriches", func(t *testing.T) {
		app := planned[containerApp](t, p, "worker", "azurerm_container_app")[0]
		worker := a.start(t, app, "--metrics", "127.0.0.1:0")
		url, err := worker.URL(ctx)
		must(t, err)
		container := app.Template[0].Container[0]
		for _, probe := range []containerProbe{container.Liveness[0], container.Readiness[0]} {
			if want := fmt.Sprintf("{LAKEJOIN_METRICS :%d }", probe.Port); !strings.Contains(fmt.Sprint(container.Env), want) {
				t.Errorf("%s is probed on port %d, but the variables are %v", probe.Path, probe.Port, container.Env)
			}
			until(ctx, t, probe.Path+" answers 200", func() bool {
				response, err := http.Get(url + probe.Path)
				must(t, err)
				defer response.Body.Close()
				return response.StatusCode == http.StatusOK
			})
		}

		must(t, a.kafka.Produce(ctx, &kgo.Record{Topic: "sales", Value: []byte(`{"item_id":"i1","time":"2026-01-15"}`)}))
		until(ctx, t, "the result comes", func() bool {
			records, err := a.kafka.Read(ctx, "priced")
			must(t, err)
			return len(records) > 0
		})
		if status := worker.Stop().ExitCode(); status != 0 {
			t.Errorf("the worker ended with %d, want 0", status)
		}
		a.expectRecord(t, "priced", `{"item_id":"i1","time":"2026-01-15","item":{"brand":"acme"},"price":{"cents":900}}`)
		checkAlertsAreFed(t, p, "worker", worker.Stderr.String())
	})
}

func until(ctx context.Context, t *testing.T, what string, done func() bool) {
	t.Helper()
	for !done() {
		select {
		case <-ctx.Done():
			t.Fatalf("time ran out before %s", what)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// alertQueries returns the query of each of a module's log alerts, by the alert's name.
func alertQueries(t *testing.T, p plan, module string) map[string]string {
	t.Helper()
	type rule struct {
		Name     string
		Criteria []struct{ Query string }
	}
	queries := map[string]string{}
	for _, r := range planned[rule](t, p, module, "azurerm_monitor_scheduled_query_rules_alert_v2") {
		queries[strings.TrimPrefix(r.Name, module+"-")] = r.Criteria[0].Query
	}
	return queries
}

// selectLines returns the lines of a log in which a field has the text that a query compares it with.
func selectLines(t *testing.T, query, log string) (lines []map[string]any) {
	t.Helper()
	tests := regexp.MustCompile(`tostring\(line\.(\w+)\) == '(\w+)'`).FindAllStringSubmatch(query, -1)
	for text := range strings.Lines(log) {
		var line map[string]any
		must(t, json.Unmarshal([]byte(text), &line))
		if slices.ContainsFunc(tests, func(test []string) bool { return line[test[1]] == test[2] }) {
			lines = append(lines, line)
		}
	}
	return lines
}

// checkAlertsAreFed looks in a healthy run's log for the lines that each alert selects, with a number in every field that it reads.
func checkAlertsAreFed(t *testing.T, p plan, module, log string) {
	t.Helper()
	number := regexp.MustCompile(`to(?:long|double)\(line\.(\w+)\)`)
	for name, query := range alertQueries(t, p, module) {
		lines := selectLines(t, query, log)
		if (len(lines) == 0) != (name == "errors") {
			t.Errorf("the alert %s selects %d lines: %s", name, len(lines), query)
		}
		for _, field := range number.FindAllStringSubmatch(query, -1) {
			if !slices.ContainsFunc(lines, func(line map[string]any) bool { _, ok := line[field[1]].(float64); return ok }) {
				t.Errorf("the alert %s reads %s, which none of its lines has", name, field[1])
			}
		}
	}
}

func TestTheManualListsAllOfTheContainerAppsModule(t *testing.T) {
	// The join's inputs are listed once, with the Google module's.
	listed := slices.Concat(namesIn(t, "docs/azure.md", "`(\\w+)`"), namesIn(t, "terraform/variables_join.tf", `(?m)^variable "(\w+)"`))
	thresholds := namesIn(t, "terraform/container-apps/alerts.tf", `default_thresholds = \{([^}]+)`)[0]
	for _, name := range slices.Concat(
		namesIn(t, "terraform/container-apps/*.tf", `(?m)^(?:variable|output) "(\w+)"`),
		regexp.MustCompile(`\w+ +=`).FindAllString(thresholds, -1),
	) {
		if name = strings.TrimRight(name, " ="); !slices.Contains(listed, name) {
			t.Errorf("docs/azure.md does not mention %s", name)
		}
	}
}
