package engine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"hipdnn/internal/abi/plugin"
	"hipdnn/internal/base/logging"
)

// PluginFolder returns where plugins lie by default: HIPDNN_PLUGIN_DIR, or hipdnn_plugins/engines beside the library or
// program. It returns nothing if that does not exist.
func PluginFolder() []string {
	dir := os.Getenv("HIPDNN_PLUGIN_DIR")
	if dir != "" {
		return []string{dir}
	}
	dir = filepath.Join(plugin.Home(), "hipdnn_plugins", "engines")
	if _, err := os.Stat(dir); err != nil {
		return nil
	}
	return []string{dir}
}

// Load returns the built-in engines, and those of some plugins. A path is a library, which may lack lib and .so, or a
// folder of them. What cannot be loaded is left out and described in the error, so both results may matter.
func Load(paths ...string) (engines []Engine, err error) {
	engines = Builtin()
	var loaded []os.FileInfo
	fail := func(cause error) { err = errors.Join(err, fmt.Errorf("%w: %w", ErrPlugin, cause)) }
	for _, path := range paths {
		files, missing := librariesAt(path)
		if missing != nil {
			fail(missing)
		}
		for _, file := range files {
			info, _ := os.Stat(file) // opening it will say why not
			if slices.ContainsFunc(loaded, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
				continue
			}
			loaded = append(loaded, info)
			p, broken := plugin.Open(file)
			if broken != nil {
				fail(broken)
				continue
			}
			logging.Printf(zap.InfoLevel, "engine", "loaded the plugin %s %s from %s", p.Name, p.Version, file)
			for _, id := range p.Engines {
				e := &foreign{plugin: p, id: id, name: p.EngineName(id)}
				if i := slices.IndexFunc(engines, func(other Engine) bool { return other.ID() == id }); i >= 0 {
					fail(fmt.Errorf("%s: its engine id %d is already that of %s", file, id, engines[i].Name()))
				} else if e.name != "" && ID(e.name) != id {
					fail(fmt.Errorf("%s: the id of its engine %s must be %d, the hash of the name, but is %d",
						file, e.name, ID(e.name), id))
				} else {
					engines = append(engines, e)
				}
			}
		}
	}
	return engines, err
}

func librariesAt(path string) (files []string, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if entries, err := os.ReadDir(path); err == nil {
		for _, entry := range entries {
			if strings.HasSuffix(entry.Name(), ".so") {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
		return files, nil
	}
	dir, name := filepath.Split(path)
	for _, file := range []string{path, path + ".so", dir + "lib" + name + ".so"} {
		if _, err := os.Stat(file); err == nil {
			return []string{file}, nil
		}
	}
	return nil, fmt.Errorf("there is no library or folder %s", path)
}

// Source returns the file of the plugin that an engine comes from, or the empty text.
func Source(e Engine) string {
	if f, ok := e.(*foreign); ok {
		return f.plugin.Path
	}
	return ""
}
