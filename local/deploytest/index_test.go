package deploytest

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/lakejoin/lakejoin/local/process"
	"github.com/lakejoin/lakejoin/local/stores"
)

// checkIndexJob runs the job of the module "indexed" twice, and then its function, which has no login to the lake.
func checkIndexJob(t *testing.T, c *cloud, p plan, function string) {
	t.Helper()
	storage := stores.FakeGCS(t).Variables["STORAGE_EMULATOR_HOST"] // the embedded lake cannot be written
	for _, bucket := range planned[struct{ Name string }](t, p, "indexed", "google_storage_bucket") {
		response, err := http.Post("http://"+storage+"/storage/v1/b?project="+project, "application/json", strings.NewReader(fmt.Sprintf(`{"name":%q}`, bucket.Name)))
		must(t, err)
		response.Body.Close()
	}
	command, err := process.Build(t.TempDir(), "cmd/lakejoin")
	must(t, err)

	type job struct{ Template []struct{ Template []task } }
	args, env := c.command(planned[job](t, p, "indexed", "google_cloud_run_v2_job")[0].Template[0].Template[0])
	for _, want := range []string{"built the index", "the index is up to date"} {
		execution := exec.CommandContext(t.Context(), command, args...)
		execution.Env = slices.Concat(env, []string{"CLOUD_RUN_JOB=indexed-index", "STORAGE_EMULATOR_HOST=" + storage})
		if log, err := execution.CombinedOutput(); err != nil || !strings.Contains(string(log), `"message":"`+want+`"`) {
			t.Fatalf("the job ended with %v, and should have logged %q:\n%s", err, want, log)
		}
	}

	in := startInstance(t, function, append(c.functionEnvironment(t, p, "indexed"), "STORAGE_EMULATOR_HOST="+storage))
	c.subscribe(t, p, "indexed", in.url)
	c.publish(t, "views", `{"sku":"I1","time":"2026-01-15"}`)
	c.expectMessage(t, "results", `{"sku":"I1","time":"2026-01-15","price":{"amount":900}}`)
	in.Stop()
	checkMetricsAreFed(t, p, "indexed", in.Stderr.String())
}

// A setting that the job lacks would give an index that the function refuses, or one of other rows.
func TestTheIndexJobGetsEverySettingOfTheCommand(t *testing.T) {
	given := append(namesIn(t, "terraform/index.tf", `LAKEJOIN_([A-Z_]+)`), "MAX_TABLE_SIZE") // the function's limit is not the job's
	settings := namesIn(t, "functions/enrich/build_settings.go", `(?m)^\t(\w+) .*help:`)
	for _, names := range [][]string{given, settings} {
		for i, name := range names {
			names[i] = strings.ToLower(strings.ReplaceAll(name, "_", ""))
		}
		slices.Sort(names)
	}
	if !slices.Equal(given, settings) {
		t.Errorf("the job is given %v, but lakejoin index takes %v", given, settings)
	}
}
