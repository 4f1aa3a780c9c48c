package bench

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// noAnswer stands for the status of a request that got none.
const noAnswer = 0

// call is one HTTP request, without the replica's address.
type call struct {
	method, path string
	body         []byte
}

// caller sends one token's requests as they are, and counts the answers. Unlike the Go client it never tries again,
// which would hide a refusal.
type caller struct {
	token string
	http  *http.Client

	counting sync.Mutex
	answers  map[int]int // by status
}

func newCaller(token string) *caller {
	transport := &http.Transport{MaxIdleConnsPerHost: 10_000, ExpectContinueTimeout: time.Minute}
	return &caller{token: token, http: &http.Client{Transport: transport}, answers: map[int]int{}}
}

func (c *caller) close() { c.http.CloseIdleConnections() }

// send copies the answer's body to a writer. A request that ctx ends before it has a status is not counted.
func (c *caller) send(ctx context.Context, replica string, call call, to io.Writer) {
	response, err := c.do(ctx, replica, call)
	if err != nil {
		if ctx.Err() == nil {
			c.count(noAnswer)
		}
		return
	}
	defer response.Body.Close()
	c.count(response.StatusCode)
	_, _ = io.Copy(to, response.Body) // a stream ends with an error
}

func (c *caller) do(ctx context.Context, replica string, call call) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, call.method, replica+call.path, bytes.NewReader(call.body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	if len(call.body) > 64<<10 {
		// A large body may be refused unread, and the refusal could then be lost with the connection.
		request.Header.Set("Expect", "100-continue")
	}
	return c.http.Do(request)
}

func (c *caller) count(status int) {
	c.counting.Lock()
	defer c.counting.Unlock()
	c.answers[status]++
}

// report must follow the last send.
func (c *caller) report(s *session, name string) {
	for _, status := range slices.Sorted(maps.Keys(c.answers)) {
		label := strconv.Itoa(status)
		if status == noAnswer {
			label = "no answer"
		}
		s.emit(name, label, "requests", float64(c.answers[status]))
	}
}
