// Package version says which build of the project a program is.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Number is the project's version. pyproject.toml and capi/hipdnn_go.pc repeat it.
const Number = "0.1.0"

// String gives the version, the commit if the build knows it, and the Go toolchain.
func String() string {
	settings := map[string]string{}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, s := range info.Settings {
			settings[s.Key] = s.Value
		}
	}
	commit := ""
	if revision := settings["vcs.revision"]; revision != "" {
		commit = fmt.Sprintf("commit %.12s, ", revision)
	}
	if settings["vcs.modified"] == "true" {
		commit += "modified, "
	}
	return fmt.Sprintf("%s (%s%s, %s/%s)", Number, commit, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
