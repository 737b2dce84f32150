package main

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/scanner"

	"hipdnn/jit"
)

// normalise drops a source's comments and spacing, and replaces each name that it declares by a number.
func normalise(source string, backend jit.Backend) string {
	if backend == jit.LLVM {
		return normaliseLLVM(source)
	}
	return normaliseHIP(source)
}

// emulatorOnly matches the branch of a definition that NVRTC does not see.
var emulatorOnly = regexp.MustCompile(`#ifndef __CUDACC__\n[^#]*#else\n`)

// alignment matches a struct's, which would hide that a name follows the word struct.
var alignment = regexp.MustCompile(`struct alignas(\(\d+\))`)

// notTypes holds the words that may stand before a name without declaring it.
var notTypes = map[string]bool{"if": true, "return": true, "else": true, "sizeof": true, "ifdef": true, "undef": true}

// scopes numbers the names that C++ declares, as its tokens go by.
type scopes struct {
	open         []map[string]string
	declarations int
	parentheses  int
	// header holds a loop's variable or a function's parameters, which belong to the block that follows.
	header map[string]string
}

func (s *scopes) punctuation(text string) {
	switch text {
	case "(":
		s.parentheses++
	case ")":
		s.parentheses--
	case "{":
		s.open, s.header = append(s.open, s.header), map[string]string{}
	case "}":
		s.open = s.open[:len(s.open)-1]
	}
}

func (s *scopes) declare(name string) {
	scope := s.open[len(s.open)-1]
	if s.parentheses > 0 {
		scope = s.header
	}
	s.declarations++
	scope[name] = "$" + strconv.Itoa(s.declarations)
}

// resolve returns the number of a name, or a name that is not declared, such as a keyword, as it is.
func (s *scopes) resolve(name string) string {
	if number, ok := s.header[name]; ok {
		return number
	}
	for _, scope := range slices.Backward(s.open) {
		if number, ok := scope[name]; ok {
			return number
		}
	}
	return name
}

// normaliseHIP takes a name as declared where it follows a type, as in "int i", "f32* p" or "int a = 0, b = 1". Each
// declaration gets a new number, so it does not matter whether two scopes use the same name.
func normaliseHIP(source string) string {
	source = strings.ReplaceAll(source, "\\\n", " ") // a continued line
	source = alignment.ReplaceAllString(emulatorOnly.ReplaceAllString(source, ""), "alignas$1 struct")
	var tokens scanner.Scanner
	tokens.Init(strings.NewReader(source))
	tokens.Mode = scanner.ScanIdents | scanner.ScanStrings | scanner.ScanComments | scanner.SkipComments
	var out strings.Builder
	names := scopes{open: []map[string]string{{}}, header: map[string]string{}}
	afterType, previousEnd := false, 0
	for kind := tokens.Scan(); kind != scanner.EOF; kind = tokens.Scan() {
		text, attached := tokens.TokenText(), tokens.Offset == previousEnd
		previousEnd = tokens.Offset + len(text)
		if kind != scanner.Ident {
			afterType = afterType && attached && (text == "*" || text == "&")
			names.punctuation(text)
			out.WriteString(text)
			continue
		}
		next := strings.TrimLeft(source[previousEnd:], " \n")
		followsType := afterType && !attached && !strings.HasPrefix(text, "__") &&
			strings.IndexAny(next, "=[(,);{>_") == 0
		followsComma := strings.HasSuffix(source[:tokens.Offset], ", ") && strings.HasPrefix(next, "= ")
		if followsType || followsComma {
			names.declare(text)
		}
		afterType = !notTypes[text]
		out.WriteString(" " + names.resolve(text) + " ")
	}
	return out.String()
}

// llvmName matches a local value, the use of a label, or the definition of one.
var llvmName = regexp.MustCompile(`(?m)%[\w.]+|^[\w.]+:`)

// normaliseLLVM relies on every name being unique within its function.
func normaliseLLVM(source string) string {
	var out strings.Builder
	var numbers map[string]string
	for line := range strings.Lines(source) {
		line, _, _ = strings.Cut(line, ";")
		if numbers == nil || strings.HasPrefix(line, "define") {
			numbers = map[string]string{}
		}
		out.WriteString(llvmName.ReplaceAllStringFunc(strings.TrimSpace(line), func(name string) string {
			name = strings.Trim(name, "%:")
			if numbers[name] == "" {
				numbers[name] = "$" + strconv.Itoa(len(numbers))
			}
			return numbers[name]
		}))
	}
	return out.String()
}
