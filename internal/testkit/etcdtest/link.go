package etcdtest

import (
	"testing"

	"github.com/berth-scheduler/berth/internal/base/link"
)

// Link relays connections to one server, and can fail.
type Link = link.Link

// NewLink returns a working link to the server at a URL. It ends with the test.
func NewLink(t testing.TB, target string) *Link {
	t.Helper()
	l, err := link.Open(target)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}
