package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"hipdnn/format/onnx"
	"hipdnn/ops"
	"hipdnn/verify"
)

const mostSizes = 64

// dimFlags is what --dim and --typical say, by the dims' names.
type dimFlags struct {
	values  map[string][]int
	ranges  map[string]ops.Dim
	typical map[string][]int
}

var rangeSpelling = regexp.MustCompile(`^(\d{1,10})\.\.(\d{1,10})(?::(\d{1,10}))?$`)

// eachSetting calls use for each value of a flag such as batch=1,8,seq=77, with the name that stands before it.
func eachSetting(c *cobra.Command, flag, example string, use func(name, value string) bool) error {
	settings, err := c.Flags().GetStringArray(flag)
	for _, setting := range settings {
		name := ""
		for item := range strings.SplitSeq(setting, ",") {
			if at := strings.LastIndexByte(item, '='); at >= 0 {
				name, item = strings.TrimSpace(item[:at]), item[at+1:]
			}
			if name == "" || !use(name, strings.TrimSpace(item)) {
				return badUsage("--%s takes a name and lengths, such as %s, not %q", flag, example, setting)
			}
		}
	}
	return err
}

func addLength(lists map[string][]int, name, text string) bool {
	length, err := strconv.Atoi(text)
	lists[name] = append(lists[name], length)
	return err == nil && length >= 0
}

func readDimFlags(c *cobra.Command) (dimFlags, error) {
	f := dimFlags{values: map[string][]int{}, ranges: map[string]ops.Dim{}, typical: map[string][]int{}}
	err := eachSetting(c, "typical", "seq=1,512", func(name, value string) bool {
		return addLength(f.typical, name, value)
	})
	if err != nil {
		return f, err
	}
	err = eachSetting(c, "dim", "batch=1,8 or one range, seq=1..4096", func(name, value string) bool {
		ends := rangeSpelling.FindStringSubmatch(value)
		if ends == nil {
			return addLength(f.values, name, value)
		}
		number := func(i int) int {
			n, _ := strconv.Atoi(ends[i]) // digits, or nothing for 0
			return n
		}
		_, twice := f.ranges[name]
		f.ranges[name] = ops.Dim{Name: name, Min: number(1), Max: number(2), Multiple: number(3),
			Typical: f.typical[name]}
		return !twice
	})
	return f, err
}

// combinations returns every choice of one value for each name.
func combinations(values map[string][]int) ([]map[string]int, error) {
	all := []map[string]int{{}}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var more []map[string]int
		for _, size := range all {
			for _, length := range slices.Compact(slices.Sorted(slices.Values(values[name]))) {
				more = append(more, maps.Clone(size))
				more[len(more)-1][name] = length
			}
		}
		all = more
		if len(all) > mostSizes {
			return nil, badUsage("--dim gives more than %d sizes", mostSizes)
		}
	}
	return all, nil
}

func labelOf(sizes map[string]int) string {
	return strings.ReplaceAll(strings.TrimPrefix(fmt.Sprint(sizes), "map"), ":", "=")
}

func findDim(g *ops.Graph, name string) (*ops.Dim, error) {
	var names []string
	for i, d := range g.Dims {
		if d.Name == onnx.DimName(name) {
			return &g.Dims[i], nil
		}
		names = append(names, d.Name)
	}
	return nil, badUsage("--dim: %q has no range; those that have are %q", name, names)
}

// atValues returns an input once for each choice of the values that --dim gives to its run-time sizes.
func atValues(in input, values map[string][]int) (all []input, err error) {
	if len(values) == 0 {
		return []input{in}, nil
	}
	choices, err := combinations(values)
	for _, choice := range choices {
		one := in
		one.sizes = verify.MiddleSizes(in.graph)
		for _, name := range slices.Sorted(maps.Keys(choice)) {
			d, err := findDim(in.graph, name)
			if err != nil {
				return nil, err
			} else if err := d.Range().Check(choice[name]); err != nil {
				return nil, badInput{err}
			}
			one.sizes[d.Name] = choice[name]
		}
		one.label += labelOf(one.sizes)
		all = append(all, one)
	}
	return all, err
}

// oneSize returns the run-time sizes that --dim has chosen, or else ones in the middle of their ranges.
func (in input) oneSize() map[string]int {
	if in.sizes != nil {
		return in.sizes
	}
	return verify.MiddleSizes(in.graph)
}

// sizedGraph returns the graph at [input.oneSize].
func (in input) sizedGraph() (*ops.Graph, error) { return in.graph.At(in.oneSize()) }
