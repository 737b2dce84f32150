package dump

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func run[T any](ctx context.Context, t *testing.T, action chromedp.Action[T]) T {
	t.Helper()
	result, err := chromedp.Run(ctx, action)
	require.NoError(t, err)
	return result
}

var marks = map[string]string{"kernel": "weights_1", "hip": "weights_1", "asm": "v_exp_f32"}

func TestThePageInABrowser(t *testing.T) {
	testkit.NeedHipRTC(t)
	const hostile = `</pre></title><script>document.title="broken"</script><img src=x>`
	g := ops.NewGraph(hostile)
	product := ops.MatMul(g.Input("x"+hostile, tensor.F16, 64, 64), g.Input("w", tensor.F16, 64, 64))
	g.Output("y", ops.Sum(ops.Exp(product).Named("weights"), 0))
	g, err := g.Finalize()
	require.NoError(t, err)
	u, err := build.New("gfx942", jit.HIP)
	require.NoError(t, err)
	record, err := Trace(t.Context(), g, u)
	require.NoError(t, err)
	html, err := record.Page()
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "page.html")
	require.NoError(t, os.WriteFile(path, html, 0o600))

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testkit.Tool(t, "chromium", "chromium-browser")), chromedp.WindowSize(1600, 1000),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))...)
	defer cancel()
	ctx, cancel = chromedp.NewContext(ctx)
	defer cancel()

	const markedByStage = `Object.fromEntries([...document.querySelectorAll("section")].map(
		s => [s.dataset.stage, [...s.querySelectorAll(".marked")].map(m => m.textContent).join(" ")]))`
	run(ctx, t, chromedp.Navigate("file://"+path))
	title := run(ctx, t, chromedp.Title())
	counts := run(ctx, t, chromedp.Evaluate[[]int](
		`["script", "img", ".band", ".box"].map(s => `+
			`document.querySelectorAll(s).length).concat(performance.getEntriesByType("resource").length)`))
	crossings := run(ctx, t, chromedp.Evaluate[[]int](`{
		const boxes = s => [...document.querySelectorAll(s)].map(e => e.getBBox());
		const edges = boxes(".edge"), right = Math.max(...boxes(".title").map(t => t.x + t.width));
		[edges.length, edges.filter(e => e.x < right).length]
	}`))
	assert.Equal(t, []int{4, 0}, crossings, "four edges, and none among the titles")
	click := func(selector chromedp.CSS) map[string]string {
		run(ctx, t, chromedp.Click(selector))
		return run(ctx, t, chromedp.Evaluate[map[string]string](markedByStage))
	}
	weights, products := click(`.box[data-value="4"]`), click(`[data-stage="ops"] [data-value="3"]`)
	assert.Equal(t, hostile+" on gfx942", title)
	assert.Equal(t, []int{1, 0, 3, 5, 0}, counts,
		"our script, no image, the inputs and two kernels, five tensors, and nothing fetched")
	require.Len(t, weights, len(record.listings))
	for stage, marked := range weights {
		want := marks[stage]
		assert.Contains(t, marked, cmp.Or(want, "= exp"), stage)
		assert.NotContains(t, marked, "mfma", stage)
	}
	assert.Contains(t, products["asm"], "v_mfma")
	assert.NotContains(t, products["asm"], "v_exp_f32")
}
