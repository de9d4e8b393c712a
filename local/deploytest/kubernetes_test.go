package deploytest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"go.yaml.in/yaml/v4"

	"github.com/lakejoin/lakejoin/local/kafkaserver"
	"github.com/lakejoin/lakejoin/local/lakeserver"
	"github.com/lakejoin/lakejoin/local/loginserver"
	"github.com/lakejoin/lakejoin/local/process"
	"github.com/lakejoin/lakejoin/local/testenv"
)

// object has the fields that the test reads, of any kind of Kubernetes object.
type object struct {
	Kind     string
	Metadata objectMeta
	Data     map[string]string
	Spec     struct {
		Template    pod
		JobTemplate struct {
			Spec struct {
				Template pod
				Deadline int `yaml:"activeDeadlineSeconds"`
			}
		} `yaml:"jobTemplate"`
		Target   objectMeta `yaml:"scaleTargetRef"`
		Triggers []struct {
			Metadata map[string]string
			Login    objectMeta `yaml:"authenticationRef"`
		}
	}
}

type objectMeta struct {
	Name                string
	Labels, Annotations map[string]string
}

type pod struct {
	Metadata objectMeta
	Spec     struct {
		Account    string `yaml:"serviceAccountName"`
		Containers []struct {
			Args    []string
			EnvFrom []struct {
				ConfigMap objectMeta `yaml:"configMapRef"`
			} `yaml:"envFrom"`
			Ports []struct {
				Name   string
				Number int `yaml:"containerPort"`
			}
			Liveness  podProbe `yaml:"livenessProbe"`
			Readiness podProbe `yaml:"readinessProbe"`
		}
	}
}

type podProbe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// manifests are the objects of a folder of docs/kubernetes, by kind.
type manifests map[string]object

func kustomize(t *testing.T, folder string) manifests {
	t.Helper()
	rendered := run(t, testenv.Root(), []string{}, testenv.Program(t, "kustomize"), "build", filepath.Join("docs", "kubernetes", folder))
	for all, documents := (manifests{}), yaml.NewDecoder(bytes.NewReader(rendered)); ; {
		var o object
		err := documents.Decode(&o)
		if errors.Is(err, io.EOF) {
			return all
		}
		must(t, err)
		all[o.Kind] = o
	}
}

const eventHubsAudience = "https://NAMESPACE.servicebus.windows.net"

// cluster stands for AKS, with Event Hubs and a lake that admit only the tokens of a workload identity.
type cluster struct {
	*cloud
	entra *loginserver.Server
	// client writes events and reads results, with a login of its own.
	client *kgo.Client
}

func startCluster(t *testing.T) cluster {
	t.Helper()
	c := cluster{cloud: startCloud(t), entra: loginserver.Start()}
	t.Cleanup(c.entra.Close)
	c.lake.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, err := c.entra.Verify(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), "https://storage.azure.com"); err != nil {
				lakeserver.Fail(w, http.StatusForbidden, "AuthenticationFailed")
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	const ownToken = "of-the-test"
	bearer := &kafkaserver.Bearer{TLS: c.entra.Secure.TLS, Verify: func(token string, _ []string) (time.Time, error) {
		if token == ownToken {
			return time.Now().Add(time.Hour), nil
		}
		return c.entra.Verify(token, eventHubsAudience)
	}}
	var err error
	c.kafka, err = kafkaserver.Start(bearer.Option(), kfake.SeedTopics(1, "events", "results", "dead"))
	must(t, err)
	t.Cleanup(c.kafka.Close)
	c.client, err = c.kafka.Client(kgo.SASL(oauth.Auth{Token: ownToken}.AsMechanism()),
		kgo.DialTLSConfig(c.entra.Secure.Client().Transport.(*http.Transport).TLSClientConfig), kgo.ConsumeTopics("results", "dead"))
	must(t, err)
	t.Cleanup(c.client.Close)
	return c
}

// start runs a pod's container, with its hosts moved to loopback, and with what the webhook of workload identity would add.
func (c cluster) start(t *testing.T, all manifests, p pod, args []string) *process.Process {
	t.Helper()
	account, settings := all["ServiceAccount"].Metadata, all["ConfigMap"]
	if p.Metadata.Labels["azure.workload.identity/use"] != "true" || p.Spec.Account != account.Name || p.Spec.Containers[0].EnvFrom[0].ConfigMap.Name != settings.Metadata.Name {
		t.Fatalf("this pod would lack its identity or its settings: %+v", p)
	}
	authorities, token := filepath.Join(t.TempDir(), "roots.pem"), filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(authorities, c.entra.Authority(), 0o600))
	must(t, os.WriteFile(token, []byte("of-the-pod"), 0o600))
	c.entra.Trust("of-the-pod")
	c.entra.SetClientID(account.Annotations["azure.workload.identity/client-id"])
	env := append(c.emulators(), "SSL_CERT_FILE="+authorities, "AZURE_FEDERATED_TOKEN_FILE="+token, "AZURE_STORAGE_CONNECTION_STRING=BlobEndpoint="+c.lake.Endpoint())
	for name, value := range c.entra.App() {
		env = append(env, name+"="+value)
	}
	for name, value := range settings.Data {
		// Only on Event Hubs does the scope follow from the host.
		value = regexp.MustCompile(`^kafka://[^/]+/(.*)`).ReplaceAllString(value, c.kafka.URL("${1}&scope="+eventHubsAudience+"/.default"))
		env = append(env, name+"="+regexp.MustCompile(`^abfss://[^/]+/`).ReplaceAllString(value, c.lake.URL("")))
	}
	child, err := process.Start(imageBinary(t), env, args...)
	must(t, err)
	t.Cleanup(func() {
		child.Stop()
		if log := child.Stderr.String(); t.Failed() || strings.Contains(log, "is no setting") {
			t.Error(log)
		}
	})
	return child
}

// joins writes a good event and a bad one, calls work, and expects a result and a dead letter.
func (c cluster) joins(ctx context.Context, t *testing.T, work func()) {
	t.Helper()
	must(t, c.client.ProduceSync(ctx, &kgo.Record{Topic: "events", Value: []byte(`{"item_id":"i1"}`)}, &kgo.Record{Topic: "events", Value: []byte("broken")}).FirstErr())
	work()
	want := []string{"dead: broken", `results: {"item_id":"i1","enrichment":{"brand":"acme","category":"shoes"}}`}
	var got []string
	for len(got) < len(want) && ctx.Err() == nil {
		c.client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got = append(got, r.Topic+": "+string(r.Value)) })
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheKubernetesWorker(t *testing.T) {
	all := kustomize(t, "worker")
	imageBinary(t)
	c, p := startCluster(t), all["Deployment"].Spec.Template
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	container := p.Spec.Containers[0]
	port := container.Ports[0]
	args := strings.Fields(strings.Replace(strings.Join(container.Args, " "), fmt.Sprintf("=:%d", port.Number), "=127.0.0.1:0", 1))
	if slices.Equal(args, container.Args) || container.Liveness.Get.Port != port.Name || container.Readiness.Get.Port != port.Name {
		t.Fatalf("the probes would miss the port: %+v", container)
	}

	c.entra.Fail(http.StatusServiceUnavailable)
	worker := c.start(t, all, p, args)
	url, err := worker.URL(ctx)
	must(t, err)
	status := func(probe podProbe) int {
		answer, err := http.Get(url + probe.Get.Path)
		must(t, err)
		defer answer.Body.Close()
		return answer.StatusCode
	}
	if live, ready := status(container.Liveness), status(container.Readiness); live != http.StatusOK || ready != http.StatusServiceUnavailable {
		t.Errorf("with no token, liveness is %d and readiness %d", live, ready)
	}
	c.entra.Fail(0)
	for status(container.Readiness) != http.StatusOK {
		must(t, ctx.Err())
	}
	c.joins(ctx, t, func() {})
	if state := worker.Stop(); !state.Success() {
		t.Errorf("after SIGTERM: %s", state)
	}
}

func TestTheKubernetesDrain(t *testing.T) {
	all := kustomize(t, "drain")
	imageBinary(t)
	c, job := startCluster(t), all["CronJob"].Spec.JobTemplate.Spec
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	args := job.Template.Spec.Containers[0].Args
	c.joins(ctx, t, func() {
		if state := c.start(t, all, job.Template, args).Wait(ctx); !state.Success() {
			t.Fatalf("the job would fail: %s", state)
		}
	})
	_, limit, _ := strings.Cut(strings.Join(args, " "), "--drain-time=")
	limit, _, _ = strings.Cut(limit, " ")
	if drainTime, err := time.ParseDuration(limit); err != nil || drainTime >= time.Duration(job.Deadline)*time.Second {
		t.Errorf("%v may outlast the job's deadline of %d s", args, job.Deadline)
	}
}

func TestTheKubernetesScalerWatchesTheWorkersGroup(t *testing.T) {
	all := kustomize(t, "worker")
	scaler := all["ScaledObject"].Spec
	watched := scaler.Triggers[0].Metadata
	source := fmt.Sprintf("kafka://%s/%s?group=%s&", watched["bootstrapServers"], watched["topic"], watched["consumerGroup"])
	if !strings.HasPrefix(all["ConfigMap"].Data["LAKEJOIN_SOURCE"], source) || watched["offsetResetPolicy"] != "earliest" ||
		scaler.Target.Name != all["Deployment"].Metadata.Name || scaler.Triggers[0].Login.Name != all["TriggerAuthentication"].Metadata.Name {
		t.Errorf("the scaler %+v does not fit the worker, with %v", scaler, all["ConfigMap"].Data)
	}
}
