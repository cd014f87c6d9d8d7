package testnode

import "testing"

// StartForTest boots a node that is closed at the end of the test, and logs its output if the test fails.
func StartForTest(t testing.TB, options Options) *Node {
	t.Helper()
	n, err := Boot(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + n.ReadLogs())
		}
		if err := n.Close(); err != nil {
			t.Error(err)
		}
	})
	return n
}
