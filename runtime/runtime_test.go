package runtime

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/base/dl"
	"hipdnn/plan"
	"hipdnn/test/testkit"
)

func TestHIPHasEverySymbol(t *testing.T) {
	testkit.NeedHipRTC(t)
	path, err := vendors[0].library.Find()
	require.NoError(t, err)
	_, err = vendors[0].bind(path)
	require.NoError(t, err)
	_, err = dl.Bind(path, "hipNoSuchCall")
	assert.ErrorContains(t, err, "it lacks hipNoSuchCall")
}

func TestMemory(t *testing.T) {
	d, err := Open("")
	require.NoError(t, err)
	m, err := d.Alloc(6)
	require.NoError(t, err)
	require.NoError(t, d.Fill(0, m.Buffer, 7))
	require.NoError(t, d.Upload(m.Slice(2, 3), []byte{1, 2}))
	got := make([]byte, 6)
	require.NoError(t, d.Download(got, m.Buffer))
	assert.Equal(t, []byte{7, 7, 1, 2, 7, 7}, got)

	assert.ErrorIs(t, d.Fill(0, m.Slice(4, 3), 0), ErrBuffer)
	require.NoError(t, m.Close())
	require.NoError(t, m.Close())
	assert.ErrorIs(t, d.Download(got, m.Buffer), ErrBuffer)
	_, err = d.Alloc(1 << 60)
	assert.ErrorContains(t, err, "allocate")
}

func TestLoadRefuses(t *testing.T) {
	d, err := Open("host")
	require.NoError(t, err)
	_, err = d.Load(&plan.Plan{Arch: "gfx942", Code: []byte{1}})
	assert.ErrorContains(t, err, "the plan is for gfx942")
	_, err = d.Load(&plan.Plan{Arch: "host", Code: []byte("not ELF")})
	assert.ErrorContains(t, err, "no shared library")
}

func TestImportsNoCompilerPackage(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	assert.Contains(t, string(out), "hipdnn/plan\n")
	assert.NotRegexp(t, `hipdnn/(ir|ops|passes|target|codegen|jit)`, string(out))
}
