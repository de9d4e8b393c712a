package adls

import (
	"path"
	"strings"
	"testing"

	"github.com/lakejoin/lakejoin/internal/auth"
	"github.com/lakejoin/lakejoin/local/testenv"
)

const anyTable = "abfss://data@acct.dfs.core.windows.net/t"

func TestURLs(t *testing.T) {
	for url, want := range map[string]string{
		"abfss://data@acct.dfs.core.windows.net/a//b%3A.csv":           "https://acct.blob.core.windows.net data a/b%3A.csv",
		"ABFS://data@ACCT.dfs.core.windows.net":                        "https://acct.blob.core.windows.net data .",
		"https://acct.dfs.core.windows.net/data/a%20b/":                "https://acct.blob.core.windows.net data a b",
		"https://acct.blob.core.usgovcloudapi.net/data/t/%7Blatest%7D": "https://acct.blob.core.usgovcloudapi.net data t/{latest}",
	} {
		b, where, err := Open(url, env{sasVariable: "sig=hunter2"}.get)
		testenv.Must(t, err)
		if got := strings.Replace(b.API.(*api).address, ".net/", ".net ", 1) + " " + where; got != want {
			t.Errorf("%s is %q, want %q", url, got, want)
		}
	}
}

func TestOneLakeAndDNSZones(t *testing.T) {
	const guid = "c0ffee00c0ffee00c0ffee00c0ffee00"
	// A storage account's connection string is for another table, and does not stand in OneLake's way.
	entra := env{auth.AzureTenantVariable: "t", auth.AzureClientVariable: "c", auth.AzureSecretVariable: "s", connectionVariable: "AccountName=acct"}
	for url, want := range map[string]string{
		"abfss://data@acct.z07.dfs.storage.azure.net/t":                          "https://acct.z07.blob.storage.azure.net/data t",
		"abfss://Sales_EU@onelake.dfs.fabric.microsoft.com/S.Lakehouse/Tables/t": "https://onelake.blob.fabric.microsoft.com/Sales_EU S.Lakehouse/Tables/t",
		"https://onelake.blob.fabric.microsoft.com/My%20Sales/S.Lakehouse/a%20b": "https://onelake.blob.fabric.microsoft.com/My%20Sales S.Lakehouse/a b",
		"abfss://w@westus2-onelake.dfs.fabric.microsoft.com/i":                   "https://westus2-onelake.blob.fabric.microsoft.com/w i",
		"abfss://w@" + guid + ".zc0.dfs.fabric.microsoft.com/i":                  "https://" + guid + ".zc0.blob.fabric.microsoft.com/w i",
	} {
		b, where, err := Open(url, entra.get)
		testenv.Must(t, err)
		if got := b.API.(*api).address + " " + where; got != want {
			t.Errorf("%s is %q, want %q", url, got, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	for url, says := range map[string][]string{
		"s3://key:hunter2@bucket/t":                                           {"abfss://"},
		"abfss://acct.dfs.core.windows.net/data/t":                            {"CONTAINER@ACCOUNT"},
		"abfss://data:hunter2@acct.dfs.core.windows.net/t":                    {"CONTAINER@ACCOUNT"},
		"abfss://data@acct.dfs.core.windows.net.example/t":                    {"CONTAINER@ACCOUNT"},
		"https://acct.dfs.core.windows.net":                                   {"CONTAINER/PATH"},
		"https://acct.dfs.core.windows.net/data/5%":                           {"%25"},
		"https://acct.dfs.core.windows.net/data/t?sig=hunter2":                {"goes in " + sasVariable},
		"abfss://w@onelake.dfs.fabric.microsoft.com/i":                        {"no login for OneLake"},
		"abfss://onelake.dfs.fabric.microsoft.com/w/i":                        {"OneLake"},
		"abfss://w:hunter2@onelake.dfs.fabric.microsoft.com/i":                {"WORKSPACE@onelake"},
		"abfss://w@onelake.dfs.fabric.microsoft.com.example/i":                {"CONTAINER@ACCOUNT"},
		"abfss://" + strings.Repeat("d", 64) + "@acct.dfs.core.windows.net/t": {"CONTAINER@ACCOUNT"},
		anyTable + "/../u": {"..", connectionVariable, sasVariable, auth.AzureSecretVariable},
	} {
		_, _, err := Open(url, env{}.get)
		testenv.WantError(t, err, passes, says...)
	}
	for says, e := range map[string]env{
		"NAME=VALUE":                  {connectionVariable: "hunter2"},
		"AccountName or BlobEndpoint": {connectionVariable: "AccountKey=hunter22"},
		"not base64":                  {connectionVariable: "AccountName=acct;AccountKey=hunter2"},
		"another storage account":     {connectionVariable: "AccountName=other;AccountKey=hunter22"},
		"account than acct":           {connectionVariable: "BlobEndpoint=https://other.blob.core.windows.net/;SharedAccessSignature=sig=hunter2"},
		"not a plain":                 {connectionVariable: "BlobEndpoint=https://acct.blob.core.windows.net/?sig=hunter2"},
		"no valid shared access":      {sasVariable: "hunter2"},
		"no URL in front":             {sasVariable: "https://acct.blob.core.windows.net/data?sv=1&sig=hunter2"},
		"needs both":                  {auth.AzureClientVariable: "c", auth.AzureSecretVariable: "hunter2"},
		"tenant's id":                 {auth.AzureTenantVariable: "hunter2!", auth.AzureClientVariable: "c"},
		authorityVariable + " must":   {auth.AzureTenantVariable: "t", auth.AzureClientVariable: "c", authorityVariable: "http://127.0.0.1"},
		"https:// to be sent a token": {auth.AzureTenantVariable: "t", auth.AzureClientVariable: "c", connectionVariable: "BlobEndpoint=http://lake.example"},
	} {
		_, _, err := Open(anyTable, e.get)
		testenv.WantError(t, err, passes, says)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(anyTable+"/{latest}/*.csv", "AccountName=acct;AccountKey=a2V5")
	f.Add("https://acct.blob.core.windows.net/data/%ff*", "BlobEndpoint=http://127.0.0.1:1/a;SharedAccessSignature=sig=a")
	f.Add(anyTable, "UseDevelopmentStorage=true")
	f.Fuzz(func(t *testing.T, url, connection string) {
		if _, where, err := Open(url, env{connectionVariable: connection}.get); err == nil && (where != path.Clean(where) || strings.HasPrefix(where+"/", "../")) {
			t.Errorf("the path is %q", where)
		}
	})
}
