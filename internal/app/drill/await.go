package drill

import (
	"context"
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/internal/base/pause"
)

// await polls until check returns nil. Its error holds the last thing that check said.
func await(ctx context.Context, goal string, check func(context.Context) error) error {
	return awaitEvery(ctx, pollInterval, goal, check)
}

func awaitEvery(ctx context.Context, interval time.Duration, goal string, check func(context.Context) error) error {
	for began := time.Now(); ; {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if time.Since(began) > patience {
			return fmt.Errorf("waited %v until %s: %w", patience, goal, err)
		}
		if err := pause.For(ctx, interval); err != nil {
			return err
		}
	}
}
