package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

const megabyte = 1_000_000

// target is a goal, and whether it was met. The zero target is none.
type target struct {
	text string
	met  bool
}

func report(measure, result, against string, goal target) {
	verdict := ""
	if goal.text != "" && goal.met {
		verdict = "met"
	} else if goal.text != "" {
		verdict = "**missed**"
	}
	fmt.Printf("| %s | %s | %s | %s | %s |\n", measure, result, against, goal.text, verdict)
}

func countOf(n int) string { return humanize.Comma(int64(n)) }

func perSecond(n int, took time.Duration) string {
	return countOf(int(float64(n)/took.Seconds())) + "/s"
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func perRow(d time.Duration, rows int) string {
	return fmt.Sprintf("%.1f µs", d.Seconds()*1e6/float64(rows))
}

func megabytes(bytes int64) string { return fmt.Sprintf("%d MB", bytes/megabyte) }

// reportRate compares two drains of the same rows.
func reportRate(measure string, rows int, ours cost, baseline string, theirs cost, minRatio float64) {
	ratio := theirs.wall.Seconds() / ours.wall.Seconds()
	report(measure, fmt.Sprintf("%s, %s of CPU a row, %s", perSecond(rows, ours.wall), perRow(ours.cpu, rows), megabytes(ours.memory)),
		fmt.Sprintf("%.2f× %s (%s)", ratio, baseline, perSecond(rows, theirs.wall)), target{fmt.Sprintf("%.1f×", minRatio), ratio >= minRatio})
}

func reportMemory(measure string, peak int64, limit int64) {
	report(measure, megabytes(peak), "", target{"under " + megabytes(limit*megabyte), peak < limit*megabyte})
}

func reportTime(measure string, took, limit time.Duration) {
	report(measure, took.Round(time.Millisecond).String(), "", target{"within " + limit.String(), took <= limit})
}

// reportScaling compares the time a row at ten times the size.
func reportScaling(measure string, rows int, usual, tenfold cost) {
	ratio := tenfold.wall.Seconds() / 10 / usual.wall.Seconds()
	report(measure, perRow(tenfold.wall, 10*rows)+" a row", fmt.Sprintf("%.2f× that at %s rows", ratio, countOf(rows)), target{"within 1.5×", ratio <= 1.5})
}
