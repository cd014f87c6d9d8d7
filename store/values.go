package store

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/restart"
)

// valueType is the type and bounds of a setting.
type valueType struct {
	accepts string
	parse   func(input string, into *Settings) error
	format  func(from *Settings) string
}

// newValue returns the valueType of the setting that field points to. accepts describes the valid values.
func newValue[T any](
	accepts string, field func(*Settings) *T, parse func(string) (T, error), format func(T) string,
) valueType {
	return valueType{
		accepts: accepts,
		format:  func(from *Settings) string { return format(*field(from)) },
		parse: func(input string, into *Settings) error {
			parsed, err := parse(input)
			if err != nil {
				return err
			}
			*field(into) = parsed
			return nil
		},
	}
}

var errRange = errors.New("out of range")

func newRangeParser[T ~int64 | ~float64](low, high T, parse func(string) (T, error)) func(string) (T, error) {
	return func(input string) (T, error) {
		parsed, err := parse(input)
		if err != nil {
			return parsed, err
		}
		isInRange := parsed >= low && parsed <= high // False for NaN.
		if !isInRange {
			return parsed, errRange
		}
		return parsed, nil
	}
}

func newDurationValue(low, high time.Duration, field func(*Settings) *time.Duration) valueType {
	accepts := fmt.Sprintf("a duration from %s to %s", text.FormatExactDuration(low), text.FormatExactDuration(high))
	return newValue(accepts, field, newRangeParser(low, high, text.ParseDuration), text.FormatExactDuration)
}

func newOptionalDurationValue(low, high time.Duration, field func(*Settings) *time.Duration) valueType {
	parse := func(input string) (time.Duration, error) {
		if isNone(input) {
			return 0, nil
		}
		return newRangeParser(low, high, text.ParseDuration)(input)
	}
	format := func(duration time.Duration) string {
		if duration == 0 {
			return "none"
		}
		return text.FormatExactDuration(duration)
	}
	return newValue(newDurationValue(low, high, field).accepts+", or none", field, parse, format)
}

func newNumberValue(low, high float64, field func(*Settings) *float64) valueType {
	parse := func(input string) (float64, error) {
		parsed, err := strconv.ParseFloat(input, 64)
		if err != nil {
			return 0, errors.New("not a number")
		}
		return parsed, nil
	}
	format := func(number float64) string { return fmt.Sprint(number) }
	return newValue(fmt.Sprintf("a number from %v to %v", low, high), field, newRangeParser(low, high, parse), format)
}

func newLimitValue(high int, field func(*Settings) *int) valueType {
	parse := func(input string) (int, error) {
		if isNone(input) {
			return 0, nil
		}
		parsed, err := strconv.Atoi(input)
		if errors.Is(err, strconv.ErrSyntax) {
			return 0, errors.New("not a whole number")
		}
		if parsed < 0 || parsed > high {
			return 0, errRange
		}
		return parsed, nil
	}
	return newValue(fmt.Sprintf("a whole number up to %d, or 0 for never", high), field, parse, strconv.Itoa)
}

func newCodesValue(field func(*Settings) *restart.CodeSet) valueType {
	return newValue("exit codes and ranges with commas between, or none", field, restart.ParseCodes, restart.CodeSet.String)
}

func newChoiceValue[T ~string](field func(*Settings) *T, first, second, third T) valueType {
	parse := func(input string) (T, error) {
		choice := T(strings.ToLower(input))
		if choice != first && choice != second && choice != third {
			return "", errors.New("not a choice")
		}
		return choice, nil
	}
	format := func(choice T) string { return string(choice) }
	return newValue(fmt.Sprintf("%s, %s or %s", first, second, third), field, parse, format)
}

func newBoolValue(field func(*Settings) *bool) valueType {
	return newValue("true or false", field, text.ParseBool, strconv.FormatBool)
}

// namePattern covers the names that nerdctl, compose and ctr allow.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

const maxNameLength = 100

// IsName reports whether input could be the name of a container or service.
func IsName(input string) bool {
	return len(input) <= maxNameLength && namePattern.MatchString(input)
}

func isNone(input string) bool {
	return slices.Contains([]string{"0", "0s", "none", "never", "off", "unset"}, strings.ToLower(input))
}
