// Package ident turns users' names into identifiers that are safe in generated source.
package ident

import "strings"

const maxLength = 40

// Stem keeps the ASCII letters and digits of name, in lower case and joined by single underscores.
// It starts with a letter. The caller adds a suffix, which keeps it clear of keywords and macros.
func Stem(name, fallback string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	stem := strings.Join(words, "_")
	switch {
	case stem == "":
		return fallback
	case stem[0] <= '9':
		stem = fallback + "_" + stem
	}
	return strings.TrimSuffix(stem[:min(len(stem), maxLength)], "_")
}
