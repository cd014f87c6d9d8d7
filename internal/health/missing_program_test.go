package health

import "testing"

func TestDescribeMissingProgram(t *testing.T) {
	const noCurl = `the container has no executable "curl"`
	for name, test := range map[string]struct{ command, failure, expected string }{
		"BusyBox": {"curl -f localhost", "the check exited with code 127: /bin/sh: curl: not found", noCurl},
		"dash with exit fallback": {
			"curl -f localhost || exit 1", "the check exited with code 1: /bin/sh: 1: curl: not found", noCurl,
		},
		"bash pipeline": {
			"curl localhost | grep ok", "the check exited with code 1: /bin/sh: line 1: curl: command not found", noCurl,
		},
		"not executable": {
			"/check", "the check exited with code 126: /bin/sh: /check: Permission denied",
			`the container has no executable "/check"`,
		},
		"fallback that ran": {
			"curl localhost || wget localhost", "the check exited with code 1: /bin/sh: curl: not found wget: refused", "",
		},
		"missing input file": {"grep ok < /ready", "the check exited with code 1: /bin/sh: /ready: No such file or directory", ""},
		"HTTP 404":           {"curl -f localhost", "the check exited with code 22: 404: not found", ""},
		"code in the output": {"check", "the check exited with code 1: child exited with code 127", ""},
		"passed":             {"curl localhost", "", ""},
		"within a script": {
			"/check", "the check exited with code 127: /check: 3: secret: not found",
			"it exited with code 127, which means that the container lacks a program or a library that it needs",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if reason := describeMissingProgram([]string{"/bin/sh", "-c", test.command}, test.failure); reason != test.expected {
				t.Errorf("reason is %q, expected %q", reason, test.expected)
			}
		})
	}
}
