package dump

import (
	"bytes"
	_ "embed"
	"html/template"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
)

//go:embed page.html
var pageText string

var page = template.Must(template.New("page").Parse(pageText))

// Sizes in the drawing, in pixels.
const boxWidth, boxHeight, gap, heading = 170, 38, 26, 22

// box draws a tensor and the operation that makes it.
type box struct {
	X, Y, Value  int
	Title, Shape string
}

// band draws the inputs, or one kernel, around its boxes.
type band struct {
	Y, Height int
	Title     string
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
	err := page.Execute(&out, map[string]any{"Name": r.graph.Name, "Arch": r.unit.Arch, "Drawing": r.draw(), "Stages": r.stages})
	return out.Bytes(), err
}

// draw puts the inputs in a first band and each kernel in one below, with its operations from left to right.
// An operation that several kernels share stands in the last.
func (r *Record) draw() drawing {
	bands, home := []band{{Title: "inputs"}}, map[int]int{}
	for i, f := range r.unit.Module.Funcs {
		bands = append(bands, band{Title: r.unit.Kernels[i].Name + ": " + r.unit.Kernels[i].Summary})
		for _, n := range f.Nodes {
			if n.Op.IsElementwise() || len(n.Axes) > 0 || home[n.Origin] == 0 {
				home[n.Origin] = i + 1
			}
		}
	}
	bands = append(bands, band{Title: "folded away"})
	numbers, boxes, column, homeOf := origins(r.graph), map[*ops.Tensor]*box{}, map[*ops.Tensor]int{}, map[*ops.Tensor]int{}
	filled := map[[2]int]int{} // boxes in each band and column
	place := func(t *ops.Tensor, title string, in, at int) {
		label := []rune(title + t.Name)
		b := &box{X: gap + at*(boxWidth+gap), Y: filled[[2]int{in, at}] * (boxHeight + gap/2), Value: numbers[t], Shape: tensor.Shape(t.Type, t.Dims)}
		b.Title = string(label[:min(len(label), 24)])
		filled[[2]int{in, at}]++
		boxes[t], column[t], homeOf[t], bands[in].Boxes = b, at, in, append(bands[in].Boxes, b)
	}
	for _, n := range r.graph.Nodes {
		out := n.Outputs()[0]
		in, at := home[numbers[out]], 0
		if in == 0 {
			in = len(bands) - 1
		}
		for _, x := range n.Inputs() {
			if boxes[x] == nil {
				place(x, "", 0, len(bands[0].Boxes))
			} else if homeOf[x] > 0 {
				at = max(at, column[x]+1)
			}
		}
		place(out, n.Op.String()+" ", in, at)
	}

	d := drawing{Width: 900, BoxWidth: boxWidth, BoxHeight: boxHeight}
	for _, b := range slices.Delete(bands, len(bands)-1+min(len(bands[len(bands)-1].Boxes), 1), len(bands)) {
		b.Y, b.Height = d.Height, heading
		for _, box := range b.Boxes {
			b.Height, d.Width = max(b.Height, heading+box.Y+boxHeight+gap/2), max(d.Width, box.X+boxWidth+gap)
			box.Y += b.Y + heading
		}
		d.Bands, d.Height = append(d.Bands, b), d.Height+b.Height+gap/2
	}
	for _, n := range r.graph.Nodes {
		out := n.Outputs()[0]
		for _, x := range n.Inputs() {
			from, to := boxes[x], boxes[out]
			e := edge{from.X + boxWidth/2, from.Y + boxHeight, to.X + boxWidth/2, to.Y, (from.Y + boxHeight + to.Y) / 2}
			if homeOf[x] == homeOf[out] && column[out] == column[x]+1 {
				e = edge{from.X + boxWidth, from.Y + boxHeight/2, to.X, to.Y + boxHeight/2, 0}
			} else if homeOf[x] == homeOf[out] { // under the boxes between
				e.Y2, e.Bend = to.Y+boxHeight, max(from.Y, to.Y)+boxHeight+gap/2
			}
			d.Edges = append(d.Edges, e)
		}
	}
	return d
}
