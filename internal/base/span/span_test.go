package span

import (
	"testing"
	"time"
)

func TestALengthOfTimeKeepsItsTwoLargestUnits(t *testing.T) {
	for written, want := range map[string]string{"-1s": "0s", "59.9s": "59s", "90s": "1m30s", "10m": "10m", "2h5m9s": "2h5m", "24h59m": "1d", "8723h33m8s": "363d11h"} {
		if d, _ := time.ParseDuration(written); Of(d) != want {
			t.Errorf("%s gives %s, want %s", written, Of(d), want)
		}
	}
}
