package cache

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func empty(t *testing.T) string {
	t.Setenv("HIPDNN_CACHE_DIR", filepath.Join(t.TempDir(), "new"))
	t.Setenv("HIPDNN_CACHE_SIZE", "")
	dir, err := Folder()
	require.NoError(t, err)
	return dir
}

var sample, code = For("compiler", "text"), []byte("code")

func TestOnlyWhatOthersCannotHaveWrittenIsUsed(t *testing.T) {
	dir := empty(t)
	path := filepath.Join(dir, string(sample))
	spoilers := []func() error{
		func() error { return os.Chmod(path, 0o666) },
		func() error { return errors.Join(os.Remove(path), syscall.Mkfifo(path, 0o600)) },
		func() error { return errors.Join(os.Remove(path), os.Mkdir(path, 0o700)) },
	}
	if os.Geteuid() == 0 {
		spoilers = append(spoilers, func() error { return os.Chown(path, 12345, 12345) })
	}
	require.NoError(t, sample.Write(code))
	for _, spoil := range spoilers {
		require.NoError(t, spoil())
		assert.Nil(t, sample.Read())
		require.NoError(t, sample.Write(code))
		assert.Equal(t, code, sample.Read())
	}
	for _, made := range []string{path, dir, filepath.Dir(dir)} {
		info, err := os.Stat(made)
		require.NoError(t, err)
		assert.Zero(t, info.Mode()&0o077, made)
	}
}

func TestTheLimitDropsWhatWasUsedLongestAgo(t *testing.T) {
	dir := empty(t)
	t.Setenv("HIPDNN_CACHE_SIZE", "50 kB")
	require.NoError(t, sample.Write(code))
	notes := filepath.Join(dir, "notes")
	require.NoError(t, os.WriteFile(notes, code, 0o600))
	for i := range 200 {
		e := For("", fmt.Sprint(i))
		require.NoError(t, e.Write(make([]byte, 1000)))
		require.NoError(t, os.Chtimes(filepath.Join(dir, string(e)), time.Time{}, time.Unix(int64(i+1), 0)))
		require.Equal(t, code, sample.Read())
		_, size, err := Usage(dir)
		require.NoError(t, err)
		require.LessOrEqual(t, size, int64(50_000))
	}
	assert.Nil(t, For("", "150").Read())
	assert.NotNil(t, For("", "160").Read())
	require.NoError(t, For("", "too large").Write(make([]byte, 50_000)))
	assert.Nil(t, For("", "too large").Read())

	require.NoError(t, Clear(dir))
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	assert.Equal(t, []string{notes}, left)
}

func TestAFullDiskLeavesNothingBehind(t *testing.T) {
	dir := empty(t)
	const limit = 32 << 20 // which also holds for the log that go test keeps
	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: usual.Max}))
	failure := sample.Write(make([]byte, limit))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	require.ErrorIs(t, failure, syscall.EFBIG)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestAWriterThatIsKilledSpoilsNothing(t *testing.T) {
	large := bytes.Repeat(code, 2<<20)
	for os.Getenv("HIPDNN_TEST_WRITER") != "" {
		require.NoError(t, sample.Write(large))
	}
	dir := empty(t)
	partial := func() []string {
		found, err := filepath.Glob(filepath.Join(dir, ".*"))
		require.NoError(t, err)
		return found
	}
	for tries := 0; len(partial()) == 0; tries++ {
		require.Less(t, tries, 100)
		writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		writer.Env = append(os.Environ(), "HIPDNN_TEST_WRITER=1")
		require.NoError(t, writer.Start())
		require.Eventually(t, func() bool { return len(partial()) > 0 }, time.Minute, time.Millisecond)
		require.NoError(t, writer.Process.Kill())
		require.Error(t, writer.Wait())
		got := sample.Read()
		require.True(t, got == nil || bytes.Equal(got, large))
	}
	require.NoError(t, os.Chtimes(partial()[0], time.Time{}, time.Now().Add(-2*time.Hour)))
	require.NoError(t, sample.Write(code))
	assert.Equal(t, code, sample.Read())
	assert.Empty(t, partial())
}
