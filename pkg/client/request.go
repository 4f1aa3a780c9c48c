package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/google/uuid"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

const (
	// A healthy replica is given a second for each bytesPerSecond of a body, and dryRunHolds for a dry run.
	bytesPerSecond = 2 << 20
	dryRunHolds    = 2 * time.Second
	// A body above askFirstBytes is sent only once the replica has said that it has room.
	askFirstBytes = 256 << 10
)

// request is one call, in a form that can be sent many times.
type request struct {
	method  string
	path    string // with its query
	body    []byte
	key     string
	ifMatch string
	// holds is how long a healthy replica may sit on the request.
	holds time.Duration
	// streams leaves a successful response's body to the caller, who must close it.
	streams bool
}

// response is a replica's answer.
type response struct {
	replica int
	status  int
	header  http.Header
	body    []byte
	stream  *stream
}

// route joins the parts of a path under /v1, keeping each one a single segment.
func route(parts ...string) string {
	path := "/v1"
	for _, part := range parts {
		if strings.Trim(part, ".") == "" {
			// An empty or dotted segment would be resolved into another route.
			path += "/%20" + part
		} else {
			path += "/" + url.PathEscape(part)
		}
	}
	return path
}

// withQuery adds the fields of one of v1's query types that are set.
func withQuery(path string, query any) string {
	values, v := url.Values{}, reflect.ValueOf(query)
	for _, field := range reflect.VisibleFields(v.Type()) {
		if name, value := field.Tag.Get("query"), v.FieldByIndex(field.Index); name != "" && !value.IsZero() {
			values.Set(name, fmt.Sprint(value.Interface()))
		}
	}
	if len(values) == 0 {
		return path
	}
	return path + "?" + values.Encode()
}

func get[T any](ctx context.Context, c *Client, path string) (T, error) {
	return decode[T](c.do(ctx, request{method: http.MethodGet, path: path}))
}

func post[T any](ctx context.Context, c *Client, path string, body any) (T, error) {
	return write[T](ctx, c, request{method: http.MethodPost, path: path}, body)
}

func write[T any](ctx context.Context, c *Client, r request, body any) (result T, err error) {
	if r.body, err = json.Marshal(body); err != nil {
		return result, err
	}
	r.key = uuid.NewString()
	// A second copy of costly work would only hold up the first.
	if r.holds = time.Duration(len(r.body)) * time.Second / bytesPerSecond; strings.Contains(r.path, "dry_run=true") {
		r.holds += dryRunHolds
	}
	return decode[T](c.do(ctx, r))
}

func decode[T any](r *response, failure error) (result T, err error) {
	if failure != nil {
		return result, failure
	}
	if err := json.Unmarshal(r.body, &result); err != nil {
		return result, fmt.Errorf("the answer is not from Berth's API: %w", err)
	}
	return result, nil
}

// send makes one try on one replica. Any status is a response; errors are those of the connection.
func (c *Client) send(ctx context.Context, replica int, r request) (*response, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, c.replicas.addrs[replica]+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if len(r.body) > askFirstBytes {
		req.Header.Set("Expect", "100-continue")
	}
	if r.key != "" {
		req.Header.Set(v1.IdempotencyHeader, r.key)
	}
	if r.ifMatch != "" {
		req.Header.Set("If-Match", r.ifMatch)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	answer := &response{replica: replica, status: resp.StatusCode, header: resp.Header}
	if r.streams && resp.StatusCode == http.StatusOK {
		answer.stream = &stream{body: resp.Body}
		return answer, nil
	}
	defer resp.Body.Close()
	if answer.body, err = io.ReadAll(resp.Body); err != nil {
		return nil, err
	}
	return answer, nil
}

// problem returns the error that a response stands for, or nil.
func (r *response) problem() error {
	if r.status < http.StatusMultipleChoices || r.status == http.StatusNotModified {
		return nil
	}
	p := &v1.Problem{}
	if json.Unmarshal(r.body, p) != nil || p.Detail == "" {
		p.Title = http.StatusText(r.status)
		p.Detail = fmt.Sprintf("HTTP %d %s: %.200q", r.status, p.Title, bytes.TrimSpace(r.body))
	}
	p.Status = r.status
	return p
}

// retryable reports whether another replica, or a later try, may do better.
func (r *response) retryable() bool {
	// A proxy's 502 is about the replica. A replica's own is about a Mesos agent, which the others would find the same.
	fromProxy := r.header.Get("Content-Type") != "application/problem+json"
	return r.status == http.StatusServiceUnavailable || fromProxy && (r.status == http.StatusBadGateway || r.status == http.StatusGatewayTimeout)
}
