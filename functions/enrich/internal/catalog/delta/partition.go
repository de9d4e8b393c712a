package delta

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lakejoin/lakejoin/functions/enrich/internal/catalog"
	"github.com/lakejoin/lakejoin/internal/cell"
)

// maxPartitions bounds the partition columns, each of which takes memory for every file.
const maxPartitions = 64

const longestDecimal = 160

var (
	// decimalText bounds the exponent, which Java writes for a value such as 0E-18.
	decimalText = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d\d?)?$`)
	// escapedBytes is how delta-rs writes binary: each byte as the six characters of an escape. Spark writes the bytes themselves.
	escapedBytes = regexp.MustCompile(`^(?:\\u00[[:xdigit:]]{2})+$`)
	// A time with no zone is taken as UTC, since the writer's is not recorded. A bare date is from before the column was widened.
	timeLayouts = []string{time.DateTime, time.RFC3339, "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", time.DateOnly}

	errNotOfType = errors.New("the text is no value of the type")
)

// partitionsOf turns a file's partition values into cells. The log has them by physical name.
func (s *schema) partitionsOf(values map[string]string) ([]catalog.Partition, error) {
	var partitions []catalog.Partition
	for _, column := range s.partitions {
		text, exact := values[column.Physical]
		for name, value := range values {
			if !exact && strings.EqualFold(name, column.Physical) {
				text = value
			}
		}
		p := catalog.Partition{Name: column.Name}
		if text != "" && column.Unreadable == "" {
			var err error
			if p.Value, err = cellText(text, column.Type); err != nil {
				return nil, fmt.Errorf("the partition value %.100q does not fit the type of the column %q", text, column.Name)
			}
		}
		partitions = append(partitions, p)
	}
	return partitions, nil
}

// cellText spells a partition value as the same value would be read from a data file.
func cellText(text string, t cell.Type) (string, error) {
	switch t.Base {
	case cell.String:
		return text, nil
	case cell.Bytes:
		if escapedBytes.MatchString(text) {
			raw, err := hex.DecodeString(strings.ReplaceAll(text, `\u00`, ""))
			return base64.StdEncoding.EncodeToString(raw), err
		}
		return base64.StdEncoding.EncodeToString([]byte(text)), nil
	case cell.Boolean:
		b, err := strconv.ParseBool(text)
		return strconv.FormatBool(b), err
	case cell.Int32, cell.Int64:
		n, err := strconv.ParseInt(text, 10, bitsOf(t))
		return strconv.FormatInt(n, 10), err
	case cell.Float32, cell.Float64:
		f, err := strconv.ParseFloat(text, bitsOf(t))
		number, _ := cell.AppendFloat(nil, f, bitsOf(t))
		return string(number), err
	case cell.Decimal:
		if len(text) <= longestDecimal && decimalText.MatchString(text) {
			number, _ := new(big.Rat).SetString(text)
			if digits, _ := number.FloatPrec(); digits <= t.Scale {
				return number.FloatString(t.Scale), nil
			}
		}
	case cell.Date:
		_, err := time.Parse(time.DateOnly, text)
		return text, err
	case cell.Timestamp, cell.LocalTimestamp:
		for _, layout := range timeLayouts {
			if at, err := time.Parse(layout, text); err == nil {
				return at.UTC().Format(time.RFC3339Nano), nil
			}
		}
	}
	return "", errNotOfType
}

func bitsOf(t cell.Type) int {
	if t.Base == cell.Int32 || t.Base == cell.Float32 {
		return 32
	}
	return 64
}
