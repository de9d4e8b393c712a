package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// figure is one comparison of lakejoin with a baseline.
type figure struct {
	work, unit, baseline string
	target               target
}

// target bounds the ratio of lakejoin to the baseline. The zero target only informs.
type target struct {
	ratio float64
	floor bool
}

func atMost(ratio float64) target  { return target{ratio, false} }
func atLeast(ratio float64) target { return target{ratio, true} }

func (t target) String() string {
	switch {
	case t.ratio == 0:
		return ""
	case t.floor:
		return fmt.Sprintf("≥ %g", t.ratio)
	}
	return fmt.Sprintf("≤ %g", t.ratio)
}

// row is a figure with its samples.
type row struct {
	figure
	ours, theirs []float64
}

func (r *row) medians() (ours, theirs float64) { return quantile(r.ours, 0.5), quantile(r.theirs, 0.5) }

func (r *row) ratio() float64 {
	ours, theirs := r.medians()
	return ours / theirs
}

func (r *row) verdict() string {
	switch ratio, t := r.ratio(), r.target; {
	case t.ratio == 0:
		return ""
	case ratio <= 0 || math.IsNaN(ratio) || math.IsInf(ratio, 0):
		return "too small to measure"
	case t.floor && ratio >= t.ratio, !t.floor && ratio <= t.ratio:
		return "met"
	}
	return "MISSED"
}

// report keeps the figures in the order of their first samples.
type report struct{ rows []*row }

func (r *report) add(f figure, ours, theirs float64) {
	i := slices.IndexFunc(r.rows, func(r *row) bool { return r.figure == f })
	if i < 0 {
		i, r.rows = len(r.rows), append(r.rows, &row{figure: f})
	}
	r.rows[i].ours, r.rows[i].theirs = append(r.rows[i].ours, ours), append(r.rows[i].theirs, theirs)
}

// tolerance is how much worse than another build's a figure may be.
const tolerance = 0.05

// beside returns the figures that both builds have, with the other's as their baseline.
func (r *report) beside(other *report) *report {
	both := new(report)
	for _, ours := range r.rows {
		if i := slices.IndexFunc(other.rows, func(r *row) bool { return r.figure == ours.figure }); i >= 0 {
			f := figure{ours.work, ours.unit, "the other build", atMost(1 + tolerance)}
			if strings.HasSuffix(f.unit, " a second") {
				f.target = atLeast(1 - tolerance)
			}
			both.rows = append(both.rows, &row{f, ours.ours, other.rows[i].ours})
		}
	}
	return both
}

// print writes a Markdown table.
func (r *report) print(out io.Writer, caption string) {
	fmt.Fprintf(out, "%s\n\n", caption)
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	defer table.Flush()
	fmt.Fprint(table, "| Work\t| Unit\t| lakejoin (range)\t| Baseline\t| Ratio\t| Target\t|\n| ---\t| ---\t| ---\t| ---\t| ---\t| ---\t|\n")
	for _, row := range r.rows {
		ours, theirs := row.medians()
		fmt.Fprintf(table, "| %s\t| %s\t| %s (%s to %s)\t| %s, %s\t| %.2f\t| %s %s\t|\n", row.work, row.unit,
			short(ours), short(slices.Min(row.ours)), short(slices.Max(row.ours)), short(theirs), row.baseline, row.ratio(), row.target, row.verdict())
	}
}

// quantile returns the sample of that rank, and the higher of two that tie for it.
func quantile(samples []float64, q float64) float64 {
	return slices.Sorted(slices.Values(samples))[min(int(q*float64(len(samples))), len(samples)-1)]
}

// short keeps about as many digits as the noise leaves.
func short(x float64) string {
	decimals := 2
	if size := math.Abs(x); size >= 100 {
		decimals = 0
	} else if size >= 10 {
		decimals = 1
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}
