package main

import (
	"regexp"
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
var emulatorOnly = regexp.MustCompile(`(?s)#ifndef __CUDACC__\n.*?#else\n`)

// notTypes holds the words that may stand before a name without declaring it.
var notTypes = map[string]bool{"return": true, "else": true, "sizeof": true, "ifdef": true, "undef": true}

// normaliseHIP takes a name as declared where it follows a type, as in "int i" or "f32* p". Each declaration gets a new
// number, so it does not matter whether two scopes use the same name.
func normaliseHIP(source string) string {
	source = emulatorOnly.ReplaceAllString(source, "")
	var tokens scanner.Scanner
	tokens.Init(strings.NewReader(source))
	tokens.Mode = scanner.ScanIdents | scanner.ScanStrings | scanner.ScanComments | scanner.SkipComments
	var out strings.Builder
	numbers, declarations := map[string]string{}, 0
	afterType, previousEnd := false, 0
	for kind := tokens.Scan(); kind != scanner.EOF; kind = tokens.Scan() {
		text, attached := tokens.TokenText(), tokens.Offset == previousEnd
		previousEnd = tokens.Offset + len(text)
		if kind != scanner.Ident {
			afterType = afterType && attached && (text == "*" || text == "&")
			out.WriteString(text)
			continue
		}
		next := strings.TrimLeft(source[previousEnd:], " ")
		if afterType && !attached && !strings.HasPrefix(text, "__") && next != "" && strings.Contains("=[(,);{", next[:1]) {
			declarations++
			numbers[text] = "$" + strconv.Itoa(declarations)
		}
		afterType = !notTypes[text]
		if number, declared := numbers[text]; declared {
			text = number
		}
		out.WriteString(" " + text + " ")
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
