// Package knob describes the settings that an engine offers.
package knob

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"hipdnn/internal/base/num"
)

// ErrInvalid is the error for a knob that an engine lacks, or a value that the knob does not allow.
var ErrInvalid = errors.New("bad knob")

// Knob is one setting. Its values are all int64, all float64 or all string, as its default is.
type Knob struct {
	ID, Description string
	Default         any
	Deprecated      bool

	Values    []any // that it allows, if they are listed
	Min, Max  any   // of a number, or nil
	Step      int64 // of a whole number, from Min; 0 is 1
	MaxLength int   // of a text; 0 is no limit
}

// Settings holds values by knob. A number may have any of Go's types, or be given as text, and a bool is 0 or 1.
type Settings map[string]any

// Parse reads settings of the form id=value.
func Parse(texts ...string) (Settings, error) {
	s := Settings{}
	for _, text := range texts {
		id, value, ok := strings.Cut(text, "=")
		if !ok {
			return nil, fmt.Errorf("%w: %q is not of the form id=value", ErrInvalid, text)
		}
		s[strings.TrimSpace(id)] = strings.TrimSpace(value)
	}
	return s, nil
}

// Resolve checks the settings, and returns each in its knob's type.
func (s Settings) Resolve(knobs []Knob) (Settings, error) {
	resolved, ids := Settings{}, []string(nil)
	for _, k := range knobs {
		ids = append(ids, k.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(s)) {
		i := slices.Index(ids, id)
		if i < 0 {
			return nil, fmt.Errorf("%w: the engine has no %q; its knobs are %v", ErrInvalid, id, ids)
		}
		value, ok := knobs[i].convert(s[id])
		resolved[id] = value
		if !ok || !knobs[i].allows(value) {
			return nil, fmt.Errorf("%w: %s cannot be %q; it takes %s",
				ErrInvalid, id, fmt.Sprint(s[id]), knobs[i].Range())
		}
	}
	return resolved, nil
}

func (k Knob) convert(given any) (value any, ok bool) {
	text := fmt.Sprint(given)
	switch k.Default.(type) {
	case int64:
		if truth, err := strconv.ParseBool(text); err == nil {
			return int64(num.Bit(truth)), true
		} else if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return whole, true
		}
		number, err := strconv.ParseFloat(text, 64)
		return int64(number), err == nil && number == math.Trunc(number) && math.Abs(number) <= 1<<53
	case float64:
		number, err := strconv.ParseFloat(text, 64)
		return number, err == nil && !math.IsNaN(number)
	}
	return text, reflect.ValueOf(given).Kind() == reflect.String
}

func (k Knob) allows(value any) bool {
	if len(k.Values) > 0 {
		return slices.Contains(k.Values, value)
	}
	switch v := value.(type) {
	case int64:
		least, _ := k.Min.(int64)
		return within(k, v) && (k.Step < 2 || uint64(v-least)%uint64(k.Step) == 0)
	case float64:
		return within(k, v)
	}
	return k.MaxLength <= 0 || len(fmt.Sprint(value)) <= k.MaxLength
}

func within[T int64 | float64](k Knob, v T) bool {
	least, below := k.Min.(T)
	most, above := k.Max.(T)
	return (!below || v >= least) && (!above || v <= most)
}

// Range says in words which values the knob allows.
func (k Knob) Range() string {
	if len(k.Values) > 0 {
		var texts []string
		for _, v := range k.Values {
			texts = append(texts, fmt.Sprintf("%#v", v))
		}
		return "one of " + strings.Join(texts, ", ")
	}
	text := "a text"
	switch k.Default.(type) {
	case int64:
		text = "a whole number"
	case float64:
		text = "a number"
	}
	for _, part := range []struct {
		words string
		value any
		holds bool
	}{
		{" from %v", k.Min, k.Min != nil}, {" up to %v", k.Max, k.Max != nil}, {" in steps of %v", k.Step, k.Step > 1},
		{" of at most %v bytes", k.MaxLength, k.MaxLength > 0},
	} {
		if part.holds {
			text += fmt.Sprintf(part.words, part.value)
		}
	}
	return text
}
