// Package wire reads and writes the FlatBuffers in which knobs cross hipDNN's C interfaces. See engine.fbs.
package wire

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"hipdnn/engine/knob"
	"hipdnn/internal/base/flatbuf"
)

// The members of both unions, values and constraints.
const (
	whole uint8 = iota + 1
	number
	text
)

// The fields of engine.fbs's tables. A union takes two: its member's number, and then its table.
const (
	valueField = 0

	knobID, knobDescription, knobDefault               = 0, 1, 2
	knobConstraintKind, knobConstraint, knobDeprecated = 4, 5, 6

	rangeMin, rangeMax, rangeStep, rangeValues = 0, 1, 2, 3
	textMaxLength, textValues                  = 0, 1

	settingID, settingValue = 0, 1
	engineID, engineKnobs   = 0, 1 // in EngineDetails and EngineConfig
)

func finish(write func(b flatbuf.Builder) flatbuf.Offset) []byte {
	b := flatbuf.NewBuilder()
	b.Finish(write(b))
	return b.FinishedBytes()
}

func kindOf(v any) uint8 {
	switch v.(type) {
	case int64:
		return whole
	case float64:
		return number
	}
	return text
}

func readValue(t flatbuf.Table, field int) any {
	switch value := t.Table(field + 1); t.Byte(field) {
	case whole:
		return int64(value.Int(valueField))
	case number:
		return value.Double(valueField)
	case text:
		return value.String(valueField)
	}
	panic(errors.New("a knob's value is of an unknown type"))
}

func writeKnob(b flatbuf.Builder, k knob.Knob) flatbuf.Offset {
	var constraint flatbuf.Offset
	switch kindOf(k.Default) {
	case whole:
		var values []int
		for _, v := range k.Values {
			n, _ := v.(int64)
			values = append(values, int(n))
		}
		constraint = b.Table(cmp.Or(k.Min, any(int64(math.MinInt64))), cmp.Or(k.Max, any(int64(math.MaxInt64))),
			new(int(max(k.Step, 1))), values)
	case number:
		constraint = b.Table(cmp.Or(k.Min, any(-math.MaxFloat64)), cmp.Or(k.Max, any(math.MaxFloat64)))
	case text:
		constraint = b.Table(int32(k.MaxLength), flatbuf.Map(k.Values, func(v any) flatbuf.Offset {
			return b.CreateString(fmt.Sprint(v))
		}))
	}
	return b.Table(k.ID, k.Description, kindOf(k.Default), b.Table(k.Default), kindOf(k.Default), constraint,
		k.Deprecated)
}

func readKnob(t flatbuf.Table) knob.Knob {
	k := knob.Knob{
		ID:          t.String(knobID),
		Description: t.String(knobDescription),
		Default:     readValue(t, knobDefault),
		Deprecated:  t.Bool(knobDeprecated),
	}
	if t.Byte(knobConstraintKind) != kindOf(k.Default) {
		return k
	}
	switch c := t.Table(knobConstraint); t.Byte(knobConstraintKind) {
	case whole:
		k.Min, k.Max, k.Step = int64(c.Int(rangeMin)), int64(c.Int(rangeMax)), int64(c.Int(rangeStep))
		for _, v := range c.Ints(rangeValues) {
			k.Values = append(k.Values, int64(v))
		}
	case number:
		k.Min, k.Max = c.Double(rangeMin), c.Double(rangeMax)
	case text:
		k.MaxLength = int(c.Int32(textMaxLength))
		for _, v := range c.Strings(textValues) {
			k.Values = append(k.Values, v)
		}
	}
	return k
}

// Knob writes a Knob.
func Knob(k knob.Knob) []byte {
	return finish(func(b flatbuf.Builder) flatbuf.Offset { return writeKnob(b, k) })
}

// hipDNN's notes on how an engine behaves.
const (
	compilesAtRunTime int32 = 0
	canBeCaptured     int32 = 2
	canBeSaved        int32 = 4
)

// Details writes the EngineDetails of one of our engines.
func Details(engine int64, name string, knobs []knob.Knob) []byte {
	behavior := []int32{compilesAtRunTime, canBeCaptured, canBeSaved}
	numerical := []int32{} // an empty list claims determinism, which a missing one does not
	return finish(func(b flatbuf.Builder) flatbuf.Offset {
		offered := flatbuf.Map(knobs, func(k knob.Knob) flatbuf.Offset { return writeKnob(b, k) })
		return b.Table(engine, offered, behavior, name, nil, numerical)
	})
}

// ReadDetails reads the knobs of an EngineDetails.
func ReadDetails(data []byte) (knobs []knob.Knob, err error) {
	err = read("an engine's details", data, func(t flatbuf.Table) { knobs = flatbuf.Tables(t, engineKnobs, readKnob) })
	return knobs, err
}

// Config writes an EngineConfig, from settings that are resolved.
func Config(engine int64, s knob.Settings) []byte {
	return finish(func(b flatbuf.Builder) flatbuf.Offset {
		return b.Table(engine, flatbuf.Map(slices.Sorted(maps.Keys(s)), func(id string) flatbuf.Offset {
			return b.Table(id, kindOf(s[id]), b.Table(s[id]))
		}))
	})
}

// ReadConfig reads an EngineConfig.
func ReadConfig(data []byte) (engine int64, s knob.Settings, err error) {
	s = knob.Settings{}
	err = read("an engine's configuration", data, func(t flatbuf.Table) {
		engine = int64(t.Int(engineID))
		flatbuf.Tables(t, engineKnobs, func(setting flatbuf.Table) bool {
			s[setting.String(settingID)] = readValue(setting, settingValue)
			return true
		})
	})
	return engine, s, err
}

// ReadSetting adds a KnobSetting to others.
func ReadSetting(data []byte, s knob.Settings) error {
	return read("a knob's setting", data, func(t flatbuf.Table) { s[t.String(settingID)] = readValue(t, settingValue) })
}

func read(what string, data []byte, use func(flatbuf.Table)) error {
	if err := flatbuf.Read(data, use); err != nil {
		return fmt.Errorf("%w: %s: %w", knob.ErrInvalid, what, err)
	}
	return nil
}
