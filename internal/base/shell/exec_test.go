package shell

import "testing"

func TestACommandThatEndsInExecIsOneProgramHoweverItIsWritten(t *testing.T) {
	for command, want := range map[string]bool{
		"exec ./manager":                    true,
		"exec ./manager \\\n  --workers 2":  true,
		"exec ./manager --db 'h?a=1&b=2;|'": true,
		"cd app && exec ./manager 2>&1":     true,
		"set -e\n./migrate\nexec ./manager": true,
		"./agent & exec ./manager":          false,
		"exec ./manager | tee log":          false,
		"exec >log; ./manager":              false,
		"exec ./manager > >(tee log)":       false,
		"echo 'exec x":                      false,
	} {
		if got := endsInExec(command); got != want {
			t.Errorf("%q: got %t", command, got)
		}
	}
}
