package examples

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/tensorfile"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func TestTheServiceAnswersConcurrentCalls(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("serve")))
	testkit.Run(t, ".", buildCommand(t), "compile", testkit.Doubler().Save(t), "--dim", "batch=1..3", "--arch", "host",
		"-o", filepath.Join(dir, "model", "model.plan"))
	testkit.NewModule(t, dir)
	testkit.Run(t, dir, "go", "build", "-o", "serve", ".")
	server := exec.CommandContext(t.Context(), filepath.Join(dir, "serve"), "-listen", "127.0.0.1:0")
	server.Env = append(os.Environ(), testkit.StandIn(t, "host,8,0")...)
	said, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	t.Cleanup(func() { assert.ErrorContains(t, server.Wait(), "killed") })
	line, err := bufio.NewReader(said).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, "hip:0 serves")

	encode := func(name string, batch, first, step int) []byte {
		data, err := tensorfile.Marshal(map[string]*tensor.Array{
			name: tensor.From(tensor.F32,
				[]int{first, first + step, first + 2*step, first + 3*step, 0, 0, 0, 0}[:2*batch],
				batch, 2),
		})
		assert.NoError(t, err)
		return data
	}
	var calls sync.WaitGroup
	for i := range 1000 + 16 {
		calls.Go(func() {
			batch := 1 + i%3
			if i >= 1000 {
				batch = 4 // which is beyond the range
			}
			response, err := http.Post(strings.Fields(line)[3], "application/octet-stream",
				bytes.NewReader(encode("x", batch, i, 1)))
			if !assert.NoError(t, err) {
				return
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			assert.NoError(t, err)
			if batch == 4 {
				assert.Equal(t, http.StatusBadRequest, response.StatusCode)
			} else {
				assert.Equal(t, encode("y", batch, 256*i, 256), body)
			}
		})
	}
	calls.Wait()
}
