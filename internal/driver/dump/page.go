package dump

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"slices"
	"strings"

	"hipdnn/internal/driver/bench"
	"hipdnn/ops"
	"hipdnn/tensor"
)

//go:embed page.html
var pageText string

var page = template.Must(template.New("page").Parse(pageText))

// Sizes in the drawing, in pixels. Titles stand in a column of their own on the left, which no edge enters.
const (
	boxWidth, boxHeight, gap = 170, 38, 26
	titleWidth, lineHeight   = 300, 15
	leastWidth               = 900
)

// So many characters fit in a box, and in a line of a title.
const boxCharacters, titleCharacters = 22, 39

// box draws a tensor and the operation that makes it.
type box struct {
	X, Y, Value  int
	Title, Shape string
}

// band draws the inputs, or one kernel, around its boxes.
type band struct {
	Y, Height int
	Title     []string // its lines
	Boxes     []*box
}

// edge curves through the height Bend, or is straight if that is 0.
type edge struct{ X1, Y1, X2, Y2, Bend int }

type drawing struct {
	Width, Height       int
	BoxWidth, BoxHeight int
	Bands               []band
	Edges               []edge
}

// Page returns one HTML page that needs nothing else.
func (r *Record) Page() ([]byte, error) {
	var out bytes.Buffer
	err := page.Execute(&out, map[string]any{
		"Name": r.graph.Name, "Arch": r.unit.Arch, "Drawing": r.draw(), "Listings": r.listings,
	})
	return out.Bytes(), err
}

// place is where a tensor's box stands.
type place struct {
	band, column int
	box          *box
}

// draw puts the inputs in a first band and each kernel in one below, with its operations from left to right.
func (r *Record) draw() drawing {
	bands, places := r.placeBoxes()
	d := drawing{Width: leastWidth, BoxWidth: boxWidth, BoxHeight: boxHeight}
	for _, b := range bands {
		b.Y, b.Height = d.Height, len(b.Title)*lineHeight+gap/2
		for _, box := range b.Boxes {
			b.Height = max(b.Height, box.Y+boxHeight+gap)
			d.Width = max(d.Width, box.X+boxWidth+gap)
			box.Y += b.Y + gap/2
		}
		d.Bands = append(d.Bands, b)
		d.Height += b.Height + gap/2
	}
	for _, n := range r.graph.Nodes {
		for _, x := range n.Inputs() {
			d.Edges = append(d.Edges, connect(places[x], places[n.Outputs()[0]]))
		}
	}
	return d
}

// kernelBands returns a band for the inputs and one for each kernel, and by a tensor's number, the band that computes
// it. An operation that several kernels share stands in the last.
func (r *Record) kernelBands() (bands []band, bandOf map[int]int) {
	bands, bandOf = []band{{Title: []string{"inputs"}}}, map[int]int{}
	for i, f := range r.unit.Module.Funcs {
		k := r.unit.Kernels[i]
		for _, n := range f.Nodes {
			if n.Op.IsElementwise() || len(n.Axes) > 0 || bandOf[n.Origin] == 0 {
				bandOf[n.Origin] = len(bands)
			}
		}
		bands = append(bands, band{
			Title: slices.Concat([]string{lastCharacters(k.Name, titleCharacters)}, wrap(r.timeOf(i)), wrap(k.Summary)),
		})
	}
	return bands, bandOf
}

// timeOf describes the launch of a function, if that was timed.
func (r *Record) timeOf(function int) string {
	const percent = 100
	if r.Profile == nil {
		return ""
	}
	i := slices.IndexFunc(r.Profile.Kernels, func(k bench.Kernel) bool { return k.Function == function })
	if i < 0 {
		return "does not run at these sizes"
	}
	k := r.Profile.Kernels[i]
	return fmt.Sprintf("%.1f µs, %.1f%% of the run", k.TimeUS, percent*k.Share)
}

// placeBoxes gives each tensor a box, with its height counted from the top of its band.
func (r *Record) placeBoxes() ([]band, map[*ops.Tensor]place) {
	bands, bandOf := r.kernelBands()
	foldedBand := len(bands)
	bands = append(bands, band{Title: []string{"folded away"}})
	numbers, places := origins(r.graph), map[*ops.Tensor]place{}
	stacked := map[place]int{} // the boxes in each band and column
	add := func(t *ops.Tensor, label string, p place) {
		title := []rune(label)
		b := &box{
			X: titleWidth + p.column*(boxWidth+gap), Y: stacked[p] * (boxHeight + gap/2), Value: numbers[t],
			Title: string(title[:min(len(title), boxCharacters)]), Shape: tensor.Shape(t.Type, t.Dims),
		}
		stacked[p]++
		bands[p.band].Boxes = append(bands[p.band].Boxes, b)
		places[t] = place{band: p.band, column: p.column, box: b}
	}
	for _, n := range r.graph.Nodes {
		out := n.Outputs()[0]
		p := place{band: cmp.Or(bandOf[numbers[out]], foldedBand)}
		for _, x := range n.Inputs() {
			if from, placed := places[x]; !placed {
				add(x, x.Name, place{column: len(bands[0].Boxes)})
			} else if from.band > 0 {
				p.column = max(p.column, from.column+1)
			}
		}
		add(out, n.Op.String()+" "+out.Name, p)
	}
	if len(bands[foldedBand].Boxes) == 0 {
		bands = bands[:foldedBand]
	}
	return bands, places
}

func connect(source, target place) edge {
	from, to := source.box, target.box
	if source.band == target.band && target.column == source.column+1 {
		return edge{X1: from.X + boxWidth, Y1: from.Y + boxHeight/2, X2: to.X, Y2: to.Y + boxHeight/2}
	}
	e := edge{X1: from.X + boxWidth/2, Y1: from.Y + boxHeight, X2: to.X + boxWidth/2, Y2: to.Y}
	e.Bend = (e.Y1 + e.Y2) / 2
	if source.band == target.band { // it passes under the boxes between
		e.Y2, e.Bend = to.Y+boxHeight, max(from.Y, to.Y)+boxHeight+gap/2
	}
	return e
}

// lastCharacters shortens a kernel's name, which is ASCII, but keeps its number.
func lastCharacters(name string, count int) string { return name[max(len(name)-count, 0):] }

// wrap breaks a kernel's summary into lines of a title.
func wrap(summary string) (lines []string) {
	for word := range strings.FieldsSeq(summary) {
		last := len(lines) - 1
		if last >= 0 && len(lines[last])+len(" ")+len(word) <= titleCharacters {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
