package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/berth-scheduler/berth/internal/base/pause"
)

// After each answer, a watcher that waits for changes rests for the first of these, and one that polls for the second.
const watchRest, pollRest = time.Second, 5 * time.Second

// watch is the nth watcher, until ctx ends. Any hundred in a row have the same mix.
func (c *cluster) watch(ctx context.Context, through *caller, n int) {
	replica, standing := c.Replicas[n%len(c.Replicas)].URL, fmt.Sprint(standingPrefix, "-", n)
	get := func(path string) func() {
		return func() { through.send(ctx, replica, call{method: http.MethodGet, path: path}, io.Discard) }
	}
	endpoints := func(job string) func() {
		var tag tagFinder
		return func() {
			query := url.Values{}
			if job != "" {
				query.Set("job", job)
			}
			if tag.found != "" {
				query.Set("tag", tag.found)
			}
			through.send(ctx, replica, call{method: http.MethodGet, path: "/v1/endpoints?" + query.Encode()}, &tag)
		}
	}
	look, rest := endpoints(standing), watchRest
	switch share := n % 100; {
	case share == 0:
		look = endpoints("")
	case share%50 == 1:
		look, rest = get("/v1/status"), pollRest
	case share%5 == 2:
		look = get("/v1/events?tail=1")
	case share%5 == 3:
		look, rest = get("/v1/jobs/"+standing), pollRest
	case share%10 == 4:
		look = endpoints(fmt.Sprint(steadyPrefix, "-", n/10%steadyJobs))
	}
	// They begin at different times, as strangers would.
	for wait := rest * time.Duration(n) / time.Duration(c.Agents); pause.For(ctx, wait) == nil; wait = rest {
		look()
	}
}

// tagFinder keeps the tag of the last list of endpoints that was written to it. To decode the lists would take more
// of the machine than to serve them.
type tagFinder struct {
	found string
	tail  []byte // the end of the last write, where a tag may have begun
}

func (f *tagFinder) Write(data []byte) (int, error) {
	const longest = 200
	f.tail = append(f.tail, data...)
	if _, rest, begun := bytes.Cut(f.tail, []byte(`"tag":"`)); begun {
		if tag, after, ended := bytes.Cut(rest, []byte(`"`)); ended {
			f.found, f.tail = string(tag), after
		}
	}
	f.tail = append(f.tail[:0], f.tail[max(len(f.tail)-longest, 0):]...)
	return len(data), nil
}
