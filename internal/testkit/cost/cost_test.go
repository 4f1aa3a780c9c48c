package cost

import (
	"fmt"
	"strings"
	"testing"
)

type verdict struct{ failure string }

func (*verdict) Helper()                             {}
func (v *verdict) Fatalf(format string, args ...any) { v.failure = fmt.Sprintf(format, args...) }

var kept []byte

func TestTheSameAllocationFailsOnlyForASmallInput(t *testing.T) {
	for size, fails := range map[int]bool{1 << 10: true, 1 << 20: false} {
		var v verdict
		Limit{PerByte: 10}.Check(&v, size, func() { kept = make([]byte, 8<<20) })
		if strings.Contains(v.failure, "allocated") != fails {
			t.Errorf("%d bytes for an input of %d gave %q", len(kept), size, v.failure)
		}
	}
}
