package enrich

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lakejoin/lakejoin/local/testenv"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func parseCSV(t *testing.T, content string) [][]string {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(content)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

// joinPlainly appends to each row the rest of the table's row whose first column is its own column key.
func joinPlainly(rows [][]string, key int, table [][]string) (hits int) {
	byKey := map[string][]string{}
	for _, row := range table {
		byKey[row[0]] = row[1:]
	}
	for i, row := range rows {
		added, hit := byKey[row[key]]
		if !hit {
			added = make([]string, len(table[0])-1)
		} else if i > 0 {
			hits++
		}
		rows[i] = append(row, added...)
	}
	return hits
}

func TestCompleteJourney(t *testing.T) {
	t.Chdir(testenv.Data(t, "completejourney"))
	want := parseCSV(t, readFile(t, "transactions.csv"))
	products := joinPlainly(want, 1, parseCSV(t, readFile(t, "products/part-00000.csv")+readFile(t, "products/part-00001.csv")))
	households := joinPlainly(want, 0, parseCSV(t, readFile(t, "demographics.csv")))
	if products != 74_778 || households != 42_199 {
		t.Fatalf("the data set has changed: %d products and %d households match", products, households)
	}
	for _, table := range []string{"products", "products.parquet"} {
		stdout, stderr, status := command(t, "--source", "transactions.csv", "--joins",
			"[{table: "+table+", key: product_id, into: product}, {table: demographics.csv, key: household_id, into: household}]")
		if status != 0 || !strings.Contains(stderr, "hits 74,778, misses 222") || !strings.Contains(stderr, "hits 42,199, misses 32,801") {
			t.Errorf("%s: exit status %d:\n%s", table, status, stderr)
		}
		if !slices.EqualFunc(parseCSV(t, stdout), want, slices.Equal) {
			t.Errorf("%s: the results differ from a plain join's", table)
		}
	}
}

// lookUp returns the JSON that each key is given.
func lookUp(t *testing.T, table, column string, keys []string, flags ...string) []string {
	t.Helper()
	var events []string
	for _, key := range keys {
		event, _ := json.Marshal(map[string]string{"k": key})
		events = append(events, string(event))
	}
	source := filepath.Join(t.TempDir(), "e.jsonl")
	files{source: text(events...)}.write(t)
	stdout, stderr, status := command(t, append(flags, "--source", source, "--table", table, "--key", "k="+column)...)
	if status != 0 || strings.Count(stdout, "\n") != len(keys) {
		t.Fatalf("%s: exit status %d:\n%s", table, status, stderr)
	}
	var rows []string
	for line := range strings.Lines(stdout) {
		var result struct{ Enrichment json.RawMessage }
		if err := json.Unmarshal([]byte(line), &result); err != nil {
			t.Fatal(err)
		}
		rows = append(rows, string(result.Enrichment))
	}
	return rows
}

func TestCSVSpectrum(t *testing.T) {
	t.Chdir(testenv.Data(t, "csv-spectrum"))
	// The suite's own answer for location_coordinates is wrong.
	for _, name := range strings.Fields("comma_in_quotes empty empty_crlf escaped_quotes json newlines newlines_crlf quotes_and_newlines simple simple_crlf utf8") {
		var want []map[string]string
		if err := json.Unmarshal([]byte(readFile(t, "json/"+name+".json")), &want); err != nil || len(want) == 0 {
			t.Fatal(name, err)
		}
		table := "csvs/" + name + ".csv"
		header := parseCSV(t, readFile(t, table))[0]
		for _, row := range want {
			line := lookUp(t, table, header[0], []string{row[header[0]]}, "--select", strings.Join(header, ","))[0]
			for column, value := range row {
				row[column] = strings.TrimSpace(value)
			}
			var got map[string]string
			if err := json.Unmarshal([]byte(line), &got); err != nil || !reflect.DeepEqual(got, row) || strings.Contains(line, `:""`) {
				t.Errorf("%s: got %s, want %q", name, line, row)
			}
		}
	}
}

func TestParquetTesting(t *testing.T) {
	t.Chdir(testenv.Data(t, "parquet-testing"))
	const impala = `{"bool_col":false,"tinyint_col":1,"smallint_col":1,"int_col":1,"bigint_col":10,"float_col":1.1,"double_col":10.1,`
	for _, c := range []struct{ file, column, key, selection, want string }{
		{"alltypes_plain", "id", "5", "", impala + `"date_string_col":"MDMvMDEvMDk=","string_col":"MQ==","timestamp_col":"2009-03-01T00:01:00Z"}`},
		{"alltypes_plain.snappy", "id", "7", "", impala + `"date_string_col":"MDQvMDEvMDk=","string_col":"MQ==","timestamp_col":"2009-04-01T00:01:00Z"}`},
		{"alltypes_dictionary", "id", "1", "", impala + `"date_string_col":"MDEvMDEvMDk=","string_col":"MQ==","timestamp_col":"2009-01-01T00:01:00Z"}`},
		{"alltypes_plain", "date_string_col", "02/01/09", "id", `{"id":3}`},
		{"alltypes_tiny_pages", "id", "7299", "int_col,float_col,date_string_col,year,month", `{"int_col":9,"float_col":9.9,"date_string_col":"12/31/10","year":2010,"month":12}`},
		{"int32_decimal", "value", "24.00", "value", `{"value":"24.00"}`},
		{"int64_decimal", "value", "1.00", "value", `{"value":"1.00"}`},
		{"fixed_length_decimal", "value", "13.00", "value", `{"value":"13.00"}`},
		{"sort_columns", "b", "a", "", `{"a":null}`},
		{"sort_columns", "b", "b", "", `{"a":2}`},
		{"byte_stream_split.zstd", "f32", "1.7640524", "", `{"f64":-1.3065268517353166}`},
	} {
		same(t, lookUp(t, c.file+".parquet", c.column, []string{c.key}, "--select="+c.selection)[0], c.want)
	}

	want := parseCSV(t, readFile(t, "delta_encoding_optional_column_expect.csv"))
	var keys []string
	for _, row := range want[1:] {
		keys = append(keys, row[0])
	}
	for i, line := range lookUp(t, "delta_encoding_optional_column.parquet", "c_customer_sk", keys) {
		var members []string
		for n, value := range want[i+1] {
			const numbers = 9
			if value == "" {
				value = "null"
			} else if n >= numbers {
				value = fmt.Sprintf("%q", value)
			}
			members = append(members, fmt.Sprintf("%q:%s", strings.TrimSpace(want[0][n]), value))
		}
		same(t, line, "{"+strings.Join(members[1:], ",")+"}")
	}
}

// Baskets are a household's purchases at one time. Each line gains its department, and then the band of prices that held there at the time.
func TestCompleteJourneyAgreesWithSQLite(t *testing.T) {
	testenv.Slow(t)
	python, data := testenv.Program(t, "python3"), testenv.Data(t, "completejourney")
	script := readFile(t, "testdata/baskets.py")
	t.Chdir(t.TempDir())
	if out, err := exec.CommandContext(t.Context(), python, "-c", script, data).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	stdout, stderr, status := command(t, "--source", "baskets.jsonl", "--joins",
		`[{table: "`+filepath.Join(data, "products.parquet")+`", key: "lines[].product=product_id", select: department, into: .},`+
			`{table: bands.csv, key: "lines[].department,lines[].paid=low..high", as-of: at=valid_from..valid_to, into: price}]`)
	got, want := strings.Split(stdout, "\n"), strings.Split(readFile(t, "want.jsonl"), "\n")
	if hits := strings.Count(stdout, `"band":"`); status != 0 || len(got) != len(want) || hits < 20_000 || strings.Count(stdout, `"price":null`) < 5000 {
		t.Fatalf("exit status %d, %d results for %d, and %d bands:\n%s", status, len(got), len(want), hits, stderr)
	}
	for i := range got {
		if got[i] != want[i] {
			t.Fatalf("got  %s\nwant %s", got[i], want[i])
		}
	}
}
