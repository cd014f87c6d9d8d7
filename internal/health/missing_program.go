package health

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/restartd/restartd/internal/errortext"
	"github.com/restartd/restartd/store"
)

// exitOnFailure matches the end of a check such as "curl -f localhost || exit 1", which hides the shell's exit code.
var exitOnFailure = regexp.MustCompile(`\|\|\s*(?:exit\b\s*\d*|false)\s*;?\s*$`)

// describeMissingProgram returns "" unless failure shows that the check args could not run one of
// its programs. The result quotes nothing of the check's output that is not also in args.
func describeMissingProgram(args []string, failure string) string {
	line := strings.Join(args, " ")
	isNotFoundCode := isNotFoundFailure(failure)
	program := errortext.FindMissingProgram(failure)
	if program != "" && (isNotFoundCode || !hasFallback(line)) && isCommand(line, program) {
		return describeNoExecutable(program)
	}
	if isNotFoundCode {
		return "it exited with code 127, which means that the container lacks a program or a library that it needs"
	}
	return ""
}

func describeNoExecutable(program string) string {
	return fmt.Sprintf("the container has no executable %.60q", program)
}

func isNotFoundFailure(failure string) bool {
	return strings.HasSuffix(store.StripProbeOutput(failure), " code 127")
}

// hasFallback is true for a line such as "curl URL || wget URL", in which the second program decides.
func hasFallback(line string) bool {
	return strings.Contains(exitOnFailure.ReplaceAllString(line, ""), "||")
}

// silencedCommand matches a line that begins with the plain name of a program, and redirects its error output.
var silencedCommand = regexp.MustCompile(`^\s*([\w./-]+)\s[^|;(]*[2&]>`)

// getSilencedProgram returns the first program of a shell check whose absence would show in neither output nor exit code, or "".
func getSilencedProgram(args []string) string {
	if len(args) != 3 || args[0] != store.Shell || hasFallback(args[2]) {
		return ""
	}
	if match := silencedCommand.FindStringSubmatch(args[2]); match != nil {
		return match[1]
	}
	return ""
}

var commandSeparator = regexp.MustCompile(`[|;&(]|\$\(|-c |\bexec `)

// isCommand reports whether program is the first word of a command in line, and not a file that one of them reads.
func isCommand(line, program string) bool {
	return slices.ContainsFunc(commandSeparator.Split(line, -1), func(command string) bool {
		fields := strings.Fields(command)
		return len(fields) > 0 && fields[0] == program
	})
}
