package selftest

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"hipdnn/internal/base/dl"
	"hipdnn/internal/toolchain/rtc"
	"hipdnn/jit"
	"hipdnn/runtime"
)

// machine is what the libraries say of themselves and of the devices, and what follows from that for the test.
type machine struct {
	Facts    [][2]string // each a label and a text
	Device   string
	Backends []jit.Backend
}

func (m *machine) note(label, format string, args ...any) {
	m.Facts = append(m.Facts, [2]string{label, fmt.Sprintf(format, args...)})
}

// survey returns what it has found even if the device cannot be tested.
func survey(name string) (m machine, err error) {
	var system unix.Utsname
	if unix.Uname(&system) == nil {
		m.note("kernel", "%s", unix.ByteSliceToString(system.Release[:]))
	}
	for _, driver := range runtime.Drivers() {
		switch {
		case driver.Err == nil:
			m.note(driver.Name, "%s, %s", driver.Version, driver.Path)
		case driver.Path == "":
			m.note(driver.Name, "%v", driver.Err)
		default:
			m.note(driver.Name, "%s, %s; %v", driver.Version, driver.Path, driver.Err)
		}
	}
	m.noteCompilers()
	for _, d := range runtime.Devices() {
		m.note(d.Name, "%s", describeDevice(d))
	}
	d, err := runtime.Open(name)
	if err != nil {
		return m, err
	}
	chip, _, err := jit.ParseArch(d.Arch)
	if err != nil {
		return m, err
	}
	m.Device = d.Name
	for _, backend := range []jit.Backend{jit.HIP, jit.LLVM} {
		if backend.Serves(chip) == nil {
			m.Backends = append(m.Backends, backend)
		}
	}
	return m, nil
}

// noteCompilers gives each one's file. Behind its links, a file's name has the whole version.
func (m *machine) noteCompilers() {
	if path, err := dl.HipRTC.Find(); err == nil {
		m.note("hipRTC", "%s", resolved(path))
		if comgr, err := rtc.OpenComgr(path); err == nil {
			major, minor := comgr.Version()
			m.note("comgr", "%d.%d, %s", major, minor, comgr.Path())
		}
	}
	if path, err := dl.NVRTC.Find(); err == nil {
		m.note("NVRTC", "%s", resolved(path))
	}
}

func resolved(path string) string {
	target, _ := filepath.EvalSymlinks(path) // or nothing
	return cmp.Or(target, path)
}

func describeDevice(d *runtime.Device) string {
	if d.Name == "host" {
		return d.Model
	}
	parts := []string{d.Model, d.Arch, fmt.Sprint(d.ComputeUnits, " compute units")}
	if d.XCDs > 1 {
		parts = append(parts, fmt.Sprint(d.XCDs, " XCDs"))
	}
	return strings.Join(append(parts, fmt.Sprint(d.ClockHz/1e6, " MHz"),
		humanize.IBytes(uint64(d.CacheBytes))+" of L2", humanize.IBytes(uint64(d.MemoryBytes))), ", ")
}
