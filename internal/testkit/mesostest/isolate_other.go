//go:build !linux

package mesostest

import "testing"

// Isolate skips the test: it needs Linux's namespaces.
func Isolate(t *testing.T, _ func(*testing.T)) { t.Skip("needs Linux") }

// ReplaceFile is of use only inside Isolate.
func ReplaceFile(t *testing.T, _, _ string) { t.Fatal("mesostest: ReplaceFile needs Isolate") }
