package ir

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// word matches a quoted name, a word that may end in a bracketed list, or a comment. A list ends at a bracket
// that neither an operator, a comma nor another bracket follows.
var word = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|#.*|[^\s\[]*\[(?:[^\]]|\]+[,)]|\]+ [-+*/%^<] )*\]+|\S+`)

// Parse reads the text that [Module.String] prints, and verifies it. A # starts a comment.
func Parse(text string) (*Module, error) {
	p := parser{buffers: map[string]*Buffer{}, symbols: map[string]index.Expr{}}
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		words := slices.DeleteFunc(word.FindAllString(line, -1), func(w string) bool { return w[0] == '#' })
		if len(words) == 0 {
			continue
		}
		if err := p.line(words); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	if p.module == nil {
		return nil, errors.New("the text holds no module")
	}
	if err := p.module.Verify(); err != nil {
		return nil, err
	}
	return p.module, nil
}

type parser struct {
	module  *Module
	buffers map[string]*Buffer
	nodes   map[string]*Node
	symbols map[string]index.Expr
}

func (p *parser) line(words []string) (err error) {
	switch head := words[0]; {
	case p.module == nil:
		if head != "module" || len(words) != 2 {
			return errors.New(`expected module "name"`)
		}
		p.module = &Module{}
		p.module.Name, err = strconv.Unquote(words[1])
		return err
	case head == "symbol" && len(words) > 1:
		return p.symbol(words[1], words[2:])
	case head == "func" && (len(words) == 2 || len(words) == 3):
		f := &Func{IsVariant: len(words) == 3}
		if f.IsVariant {
			if f.When, err = parseGuard(strings.TrimPrefix(words[2], "when="), p.symbols); err != nil {
				return err
			}
		}
		p.module.Funcs, p.nodes = append(p.module.Funcs, f), map[string]*Node{}
		f.Name, err = strconv.Unquote(words[1])
		return err
	case len(words) < 4 || words[1] != "=":
		return errors.New("expected a func, or a name, =, an operation and a shape")
	case p.buffers[head] != nil || p.nodes[head] != nil:
		return fmt.Errorf("%s is defined twice", head)
	case head[0] == '@':
		return p.buffer(words)
	case head[0] == '%' && p.nodes != nil:
		return p.node(words)
	}
	return fmt.Errorf("%s is neither a buffer nor a value inside a func", words[0])
}

// symbol reads a run-time size's least, greatest and typical value.
func (p *parser) symbol(name string, numbers []string) error {
	values, err := parseList("["+strings.Join(numbers, ",")+"]", strconv.Atoi)
	if err != nil || len(values) != 3 || values[0] < 0 || values[0] >= values[1] {
		return errors.New("expected symbol NAME LEAST MOST TYPICAL")
	}
	p.symbols[name] = index.Symbol(name, values[0], values[1], values[2])
	p.module.Symbols = append(p.module.Symbols, p.symbols[name])
	return nil
}

func (p *parser) dim(text string) (index.Dim, error) {
	d, err := index.Parse(text, p.symbols)
	if err == nil && !d.IsDim() {
		err = fmt.Errorf("%q is no size", text)
	}
	return d, err
}

func parseGuard(text string, vars map[string]index.Expr) (index.Guard, error) {
	return parseList(text, func(s string) (index.Bound, error) {
		left, right, _ := strings.Cut(s, "<")
		e, errLeft := index.Parse(left, vars)
		size, errRight := index.Parse(right, vars)
		return index.Bound{Expr: e, Size: size}, errors.Join(errLeft, errRight)
	})
}

func (p *parser) buffer(words []string) (err error) {
	b := &Buffer{}
	for b.Role.String() != words[2] {
		b.Role++
		if b.Role > Scalar {
			return fmt.Errorf("unknown role %q", words[2])
		}
	}
	p.buffers[words[0]], p.module.Buffers = b, append(p.module.Buffers, b)
	b.Type, b.Dims, err = p.shape(words[3])
	for rest := words[4:]; err == nil && len(rest) > 0; rest = rest[1:] {
		switch key, value, _ := strings.Cut(rest[0], "="); {
		case rest[0][0] == '"':
			b.Name, err = strconv.Unquote(rest[0])
		case key == "strides":
			b.Strides, err = parseList(value, p.dim)
		case key == "align":
			b.Alignment, err = strconv.Atoi(value)
		case key == "offset":
			b.Offset, err = strconv.Atoi(value)
		case key == "uid":
			b.UID, err = strconv.ParseInt(value, 10, 64)
		case key == "assembled":
			b.Assembled, err = strconv.ParseBool(value)
		case key == "updated":
			b.Updated, err = strconv.ParseBool(value)
		default:
			err = fmt.Errorf("unknown attribute %q", rest[0])
		}
	}
	return err
}

func (p *parser) node(words []string) (err error) {
	n := &Node{}
	if n.Op, err = parseOp(words[2]); err != nil {
		return err
	}
	n.Type, n.Dims, err = p.shape(words[3])
	for rest := words[4:]; err == nil && len(rest) > 0; rest = rest[1:] {
		switch w := rest[0]; {
		case p.nodes[w] != nil:
			n.Args = append(n.Args, p.nodes[w])
		case p.buffers[w] != nil:
			n.Buffer = p.buffers[w]
		case w[0] == '"':
			n.Name, err = strconv.Unquote(w)
		default:
			err = n.parseAttribute(w, maps.Clone(p.symbols))
		}
	}
	p.nodes[words[0]] = p.module.Funcs[len(p.module.Funcs)-1].Add(n)
	return err
}

func (n *Node) parseAttribute(text string, vars map[string]index.Expr) (err error) {
	for axis, v := range Coords(n.Dims) {
		vars["d"+strconv.Itoa(axis)] = v
	}
	switch key, value, _ := strings.Cut(text, "="); key {
	case "map":
		n.Map, err = parseList(value, func(s string) (index.Expr, error) { return index.Parse(s, vars) })
	case "valid":
		n.Valid, err = parseGuard(value, vars)
	case "value":
		n.Value, err = strconv.ParseFloat(value, 64)
	case "combine":
		n.Combine, err = parseOp(value)
	case "axes":
		n.Axes, err = parseList(value, strconv.Atoi)
	case "run":
		n.Run, err = strconv.Atoi(value)
	case "subkernel":
		n.Subkernel, err = strconv.Atoi(value)
	case "tile":
		n.Tile, err = parseTile(value)
	case "storage":
		n.Storage, err = tensor.ParseType(value)
	default:
		err = fmt.Errorf("%q is no attribute, earlier value or buffer", text)
	}
	return err
}

func parseTile(text string) (*[2]int, error) {
	sides, err := parseList(text, strconv.Atoi)
	if err != nil || len(sides) != 2 {
		return nil, fmt.Errorf("%q is not a tile's M and N", text)
	}
	return (*[2]int)(sides), nil
}

func parseOp(name string) (Op, error) {
	for op := OpLoad; op < opCount; op++ {
		if op.String() == name {
			return op, nil
		}
	}
	return 0, fmt.Errorf("unknown operation %q", name)
}

func (p *parser) shape(text string) (tensor.Type, []index.Dim, error) {
	name, rest, _ := strings.Cut(text, "[")
	t, errType := tensor.ParseType(name)
	dims, errDims := parseList("["+rest, p.dim)
	return t, dims, errors.Join(errType, errDims)
}

func parseList[T any](text string, parse func(string) (T, error)) ([]T, error) {
	if !strings.HasPrefix(text, "[") || !strings.HasSuffix(text, "]") {
		return nil, fmt.Errorf("%q is not a list in brackets", text)
	}
	var items []T
	depth := 0
	between := func(r rune) bool {
		switch r {
		case '(':
			depth++
		case ')':
			depth--
		}
		return r == ',' && depth == 0
	}
	for part := range strings.FieldsFuncSeq(text[1:len(text)-1], between) {
		item, err := parse(strings.TrimSpace(part))
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
