package ir

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// String prints the module in the form that [Parse] reads.
func (m *Module) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "module %q\n\n", m.Name)
	for _, s := range m.Symbols {
		fmt.Fprintf(&out, "symbol %s %d %d %d\n", s.Name(), s.Least(), s.Most(), s.Typical())
	}
	buffers := map[*Buffer]int{}
	for i, b := range m.Buffers {
		buffers[b] = i
		fmt.Fprintf(&out, "@%d = %v %s strides=%s align=%d",
			i, b.Role, Shape(b.Type, b.Dims), list(b.Strides), b.Alignment)
		if b.Role == Temp {
			fmt.Fprintf(&out, " offset=%d", b.Offset)
		} else {
			fmt.Fprintf(&out, " uid=%d", b.UID)
		}
		if b.Updated {
			out.WriteString(" updated=true")
		}
		if b.Assembled {
			out.WriteString(" assembled=true")
		}
		out.WriteString(label(b.Name))
		if b.Reason != "" {
			out.WriteString(" # " + b.Reason)
		}
		out.WriteString("\n")
	}
	for _, f := range m.Funcs {
		fmt.Fprintf(&out, "\nfunc %q", f.Name)
		if f.IsVariant {
			fmt.Fprintf(&out, " when=[%v]", f.When)
		}
		out.WriteString("\n")
		nodes := map[*Node]int{}
		for i, n := range f.Nodes {
			nodes[n] = i
			fmt.Fprintf(&out, "  %%%d = %v %s", i, n.Op, Shape(n.Type, n.Dims))
			for _, a := range n.Args {
				fmt.Fprintf(&out, " %%%d", nodes[a])
			}
			if n.Buffer != nil {
				fmt.Fprintf(&out, " @%d", buffers[n.Buffer.Root()])
			}
			out.WriteString(n.Attributes() + label(n.Name) + "\n")
		}
	}
	return out.String()
}

// Attributes prints what, besides its operation, shape, arguments and buffer, defines a node.
func (n *Node) Attributes() string {
	var out string
	if len(n.Map) > 0 {
		out += " map=" + list(n.Map)
	}
	if len(n.Valid) > 0 {
		out += " valid=[" + n.Valid.String() + "]"
	}
	if n.Op == OpConst || math.Float64bits(n.Value) != 0 {
		out += " value=" + strconv.FormatFloat(n.Value, 'g', -1, 64)
	}
	if n.Combine != 0 {
		out += " combine=" + n.Combine.String()
	}
	if len(n.Axes) > 0 {
		out += " axes=" + list(n.Axes)
	}
	if n.Storage != 0 {
		out += " storage=" + n.Storage.String()
	}
	if n.Run != 0 {
		out += " run=" + strconv.Itoa(n.Run)
	}
	if n.Tile != nil {
		out += " tile=" + list(n.Tile[:])
	}
	if n.Subkernel != 0 {
		out += " subkernel=" + strconv.Itoa(n.Subkernel)
	}
	return out
}

// Shape formats a type and dims as in f16[seq,64].
func Shape(t tensor.Type, dims []index.Dim) string {
	parts := make([]string, len(dims))
	for i, n := range dims {
		parts[i] = n.String()
	}
	return t.String() + "[" + strings.Join(parts, ",") + "]"
}

func label(name string) string {
	if name == "" {
		return ""
	}
	return " " + strconv.Quote(name)
}

func list[T any](items []T) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = fmt.Sprint(item)
	}
	return "[" + strings.Join(parts, ", ") + "]"
}
