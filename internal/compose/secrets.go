package compose

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/compose-spec/compose-go/v2/template"
)

// secrets redacts the values of variables from errors. It matches lower-cased words,
// since compose-go may quote only part of a value, or change its case.
type secrets struct {
	// variables maps each interpolated word to the name of its variable.
	variables map[string]string
	// public is the set of words that are never redacted.
	public map[string]bool
}

func newSecrets() *secrets {
	return &secrets{variables: map[string]string{}, public: map[string]bool{}}
}

func splitWords(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// allow exempts the words of text, such as the content of a compose file, from redaction.
func (s *secrets) allow(text string) {
	for _, word := range splitWords(text) {
		s.public[word] = true
	}
}

// substitute interpolates text with lookup, as compose-go does, and records the interpolated words.
func (s *secrets) substitute(text string, lookup template.Mapping) (string, error) {
	var lastVariable string
	result, err := template.Substitute(text, func(name string) (string, bool) {
		value, found := lookup(name)
		for _, word := range splitWords(value) {
			s.variables[word] = name
			lastVariable = name
		}
		return value, found
	})
	if lastVariable != "" { // A value may form one word with adjacent text.
		for _, word := range splitWords(result) {
			if s.variables[word] == "" {
				s.variables[word] = lastVariable
			}
		}
	}
	return result, err
}

// isInterpolated reports whether a word of value may have come from a variable.
func (s *secrets) isInterpolated(value string) bool {
	return slices.ContainsFunc(splitWords(value), func(word string) bool { return s.variables[word] != "" })
}

// envFileErrorPattern matches compose-go's error for an invalid env file, which quotes the file's content.
var envFileErrorPattern = regexp.MustCompile(`(?s)failed to read (.+?): (line \d+: )?.*`)

// redact returns message on one line, with each interpolated value replaced by ${NAME}.
func (s *secrets) redact(message string) string {
	fields := strings.Fields(envFileErrorPattern.ReplaceAllString(message,
		"$1: ${2}not a valid NAME=value line; look for an unexpected quote, space or $$"))
	for i, field := range fields {
		for _, word := range splitWords(field) {
			if name := s.variables[word]; name != "" && !s.public[word] {
				fields[i] = "${" + name + "}"
			}
		}
	}
	return strings.Join(fields, " ")
}
