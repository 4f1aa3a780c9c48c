package job_test

import (
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/pkg/job"
)

func TestACommandIsMeasuredAsItIsQuoted(t *testing.T) {
	for _, image := range []string{"", "debian"} {
		plain, quoted := job.Template{Image: image, Command: strings.Repeat("x", 60<<10)}, job.Template{Image: image, Command: strings.Repeat("'", 60<<10)}
		if plainErr, quotedErr := plain.CheckLaunchSize(0), quoted.CheckLaunchSize(0); plainErr != nil || quotedErr == nil {
			t.Errorf("with the image %q, letters give %v and quotes %v", image, plainErr, quotedErr)
		}
	}
}
