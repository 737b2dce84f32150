// Package dump records every step of compiling a graph, as text and as one page.
package dump

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hipdnn/internal/base/atomicfile"
	"hipdnn/internal/base/ident"
	"hipdnn/internal/driver/bench"
	"hipdnn/internal/driver/build"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/jit"
	"hipdnn/ops"
)

// span is a piece of text. Value is the origin of what it stands for, as in ir.Node, or 0.
type span struct {
	Text  string
	Value int
}

type listing struct {
	Name      string
	extension string
	Spans     []span
	Unchanged bool // from the listing before
}

func newListing(name, extension string, spans []span) listing {
	return listing{Name: name, extension: extension, Spans: spans}
}

func (s listing) text() string {
	var out strings.Builder
	for _, part := range s.Spans {
		out.WriteString(part.Text)
	}
	return out.String()
}

// Record is a graph on its way through the compiler.
type Record struct {
	// Profile, if it is set, has times for the page. Its kernels must have been attributed to the same schedule.
	Profile *bench.Profile

	graph    *ops.Graph
	unit     *build.Unit
	listings []listing
}

var sourceExtensions = map[jit.Backend]string{jit.HIP: "hip", jit.LLVM: "ll"}

// Trace schedules a graph in a unit, compiles it and keeps each listing. If there is no assembly to be had, that
// listing says why.
func Trace(ctx context.Context, g *ops.Graph, u *build.Unit) (*Record, error) {
	g, err := g.Expand()
	if err != nil {
		return nil, err
	}
	arch, backend := u.Arch, u.Backend
	r := &Record{graph: g, unit: u, listings: []listing{newListing("ops", "txt", graphSpans(g))}}
	if err := u.Schedule(g,
		func(pass string) {
			r.listings = append(r.listings, newListing(pass, "ir", moduleSpans(u.Module)))
		}); err != nil {
		return nil, err
	}
	var kernels string
	for _, k := range u.Distinct() {
		kernels += k.String() + "\n"
	}
	source := newListing(string(backend), sourceExtensions[backend], nameSpans(u.Source(), u.Distinct()))
	r.listings = append(r.listings, newListing("kernel", "txt", nameSpans(kernels, u.Distinct())), source)

	compiler, err := jit.New(arch, backend)
	var listing string
	if err == nil {
		listing, err = compiler.WithLines().Assembly(ctx, source.text(), u.Distinct())
	}
	if err != nil {
		listing = fmt.Sprintln("; There is no assembly:", err)
	}
	r.listings = append(r.listings, newListing("asm", "s", assemblySpans(listing, source)))
	for i := range r.listings[1:] {
		r.listings[i+1].Unchanged = r.listings[i+1].text() == r.listings[i].text()
	}
	return r, ctx.Err()
}

// Save writes the page and a file for each listing into a new folder under dir.
func (r *Record) Save(dir string) error {
	sum := sha256.Sum256([]byte(r.listings[1].text() + r.unit.Source()))
	dir = filepath.Join(dir, fmt.Sprintf("%s_%x_%s_%s", ident.Stem(r.graph.Name, "graph"), sum[:4],
		ident.Stem(r.unit.Arch, "chip"), r.unit.Backend))
	page, err := r.Page()
	if err := errors.Join(err, os.MkdirAll(dir, 0o777)); err != nil {
		return err
	}
	for i, s := range r.listings {
		err = errors.Join(err, atomicfile.Write(filepath.Join(dir, fmt.Sprintf("%02d_%s.%s", i, s.Name, s.extension)),
			[]byte(s.text()), 0o666))
	}
	return errors.Join(err, atomicfile.Write(filepath.Join(dir, "index.html"), page, 0o666))
}

func origins(g *ops.Graph) map[*ops.Tensor]int {
	numbers := map[*ops.Tensor]int{}
	for i, t := range g.Tensors {
		numbers[t] = i + 1
	}
	return numbers
}

// lineSpans gives the lines that start with prefix the values in turn.
func lineSpans(text, prefix string, values []int) (spans []span) {
	for line := range strings.Lines(text) {
		spans = append(spans, span{Text: line})
		if strings.HasPrefix(line, prefix) {
			spans[len(spans)-1].Value, values = values[0], values[1:]
		}
	}
	return spans
}

func graphSpans(g *ops.Graph) []span {
	var values []int
	for i, t := range g.Tensors {
		if t.Constant != nil || !t.Virtual {
			values = append(values, i+1)
		}
	}
	numbers := origins(g)
	for _, n := range g.Nodes {
		values = append(values, numbers[n.Outputs()[0]])
	}
	return lineSpans(g.String(), "  ", values)
}

func moduleSpans(m *ir.Module) []span {
	var values []int
	for _, f := range m.Funcs {
		for _, n := range f.Nodes {
			values = append(values, n.Origin)
		}
	}
	return lineSpans(m.String(), "  %", values)
}

var identifier = regexp.MustCompile(`[A-Za-z_]\w*`)

// nameSpans marks the names of each kernel, from where its own name stands.
func nameSpans(text string, kernels []*kernel.Kernel) (spans []span) {
	var names map[string]int
	done := 0
	for _, at := range identifier.FindAllStringIndex(text, -1) {
		word := text[at[0]:at[1]]
		if i := slices.IndexFunc(kernels, func(k *kernel.Kernel) bool { return k.Name == word }); i >= 0 {
			names = kernels[i].Origins
		}
		if names[word] != 0 {
			spans, done = append(spans, span{Text: text[done:at[0]]}, span{word, names[word]}), at[1]
		}
	}
	return append(spans, span{Text: text[done:]})
}

// assemblySpans gives each instruction the first value on the source line that it names.
func assemblySpans(listing string, source listing) (spans []span) {
	first, line := map[int]int{}, 1
	for _, s := range source.Spans {
		if first[line] == 0 {
			first[line] = s.Value
		}
		line += strings.Count(s.Text, "\n")
	}
	for text := range strings.Lines(listing) {
		_, after, _ := strings.Cut(text, "; line ")
		number, _ := strconv.Atoi(strings.TrimSpace(after)) // 0 is no line
		spans = append(spans, span{text, first[number]})
	}
	return spans
}
