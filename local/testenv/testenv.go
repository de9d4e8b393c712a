// Package testenv finds what some tests need from outside the repository.
// Where a thing is absent they skip with the reason, and fail when CI=true.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
)

// Root returns the repository's top folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Race reports whether the test was built with the race detector.
func Race() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Program returns the path of a program on PATH.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(tb, name+" is not on PATH")
	}
	return path
}

// Missing ends a test that cannot run here.
func Missing(tb testing.TB, reason string) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatal(reason)
	}
	tb.Skip(reason)
}

// Slow skips a test that takes seconds of CPU, unless TEST_SLOW=true.
func Slow(tb testing.TB) {
	tb.Helper()
	if os.Getenv("TEST_SLOW") != "true" {
		tb.Skip("it is slow; ask for it with TEST_SLOW=true")
	}
}

// Data returns the path of a public data set, which is kept beside the repository and not in it.
func Data(tb testing.TB, name string) string {
	tb.Helper()
	path := filepath.Join(Root(), "..", "shared", "data", name)
	if _, err := os.Stat(path); err != nil {
		Missing(tb, "the data set "+name+" is not at "+path)
	}
	return path
}
