// Package logging holds the process's one logger, in hipDNN's format:
//
//	[2026-02-09 19:35:28.234] [tid 4711] [info] [component] message
package logging

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"
)

var (
	supplied        atomic.Pointer[zap.Logger]
	fromEnvironment = sync.OnceValue(func() *zap.Logger {
		return open(os.Getenv("HIPDNN_LOG_LEVEL"), os.Getenv("HIPDNN_LOG_FILE"))
	})
)

// Set replaces the logger. Nil returns to the one that the environment describes.
func Set(l *zap.Logger) { supplied.Store(l) }

// Enabled reports whether a message at this level would be written. Check it before [Printf] on a
// path that must not allocate.
func Enabled(level zapcore.Level) bool { return current().Core().Enabled(level) }

// Severity returns hipDNN's number for the least level that is written: 0 for info, up to 4 for none.
func Severity() int {
	const none = 4
	return slices.Index([]bool{
		Enabled(zap.InfoLevel), Enabled(zap.WarnLevel), Enabled(zap.ErrorLevel), Enabled(zap.FatalLevel), none: true,
	}, true)
}

// Relay logs a text with one of hipDNN's severities. A fatal one is an error, since it must not end the process.
func Relay(severity int, component, text string) {
	Printf(zap.InfoLevel+zapcore.Level(max(min(severity, 2), 0)), component, "%s", text)
}

// Printf logs one message.
func Printf(level zapcore.Level, component, format string, args ...any) {
	if Enabled(level) {
		current().Named(component).Log(level, oneLine(fmt.Sprintf(format, args...)))
	}
}

var warned sync.Map

// Warn tells of something that the user would want to know of even without a log, and then does so once, on standard
// error.
func Warn(component, format string, args ...any) {
	text := oneLine(fmt.Sprintf(format, args...))
	if supplied.Load() != nil || os.Getenv("HIPDNN_LOG_LEVEL") != "" {
		Printf(zap.WarnLevel, component, "%s", text)
	} else if _, again := warned.LoadOrStore(text, true); !again {
		fmt.Fprintln(os.Stderr, "hipdnn:", text)
	}
}

// oneLine keeps a name from the graph from posing as another entry.
var oneLine = strings.NewReplacer("\n", `\n`, "\r", `\r`).Replace

func current() *zap.Logger {
	if l := supplied.Load(); l != nil {
		return l
	}
	return fromEnvironment()
}

// open builds a logger. A bad setting is reported on stderr, and does not stop the program.
func open(levelName, path string) *zap.Logger {
	levelName = strings.ToLower(strings.TrimSpace(levelName))
	if levelName == "" || levelName == "off" {
		return zap.NewNop()
	}
	level, err := zapcore.ParseLevel(levelName)
	if err != nil {
		fmt.Fprintf(os.Stderr, "hipdnn: HIPDNN_LOG_LEVEL is %q; choose from off, debug, info, warn, error, fatal\n",
			levelName)
		return zap.NewNop()
	}
	sink := os.Stderr
	if path != "" {
		if sink, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666); err != nil {
			fmt.Fprintf(os.Stderr, "hipdnn: logging to stderr, since HIPDNN_LOG_FILE cannot be opened: %v\n", err)
			sink = os.Stderr
		}
	}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		TimeKey: "time", LevelKey: "level", NameKey: "component", MessageKey: "message", ConsoleSeparator: " ",
		EncodeTime: zapcore.TimeEncoderOfLayout("[2006-01-02 15:04:05.000]"),
		EncodeLevel: func(l zapcore.Level, out zapcore.PrimitiveArrayEncoder) {
			out.AppendString(fmt.Sprintf("[tid %d] [%v]", unix.Gettid(), l))
		},
		EncodeName: func(name string, out zapcore.PrimitiveArrayEncoder) { out.AppendString("[" + name + "]") },
	})
	l := zap.New(zapcore.NewCore(encoder, zapcore.Lock(sink), level))
	var u unix.Utsname
	if unix.Uname(&u) == nil {
		text := unix.ByteSliceToString
		l.Named("hipdnn").
			Info(fmt.Sprintf(
				"System Information: {System Name: %s, Node Name: %s, Release: %s, Version: %s, Machine: %s}",
				text(u.Sysname[:]), text(u.Nodename[:]), text(u.Release[:]), text(u.Version[:]), text(u.Machine[:])))
	}
	return l
}
