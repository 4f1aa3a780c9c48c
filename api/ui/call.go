package ui

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// call is a request to the API of this process.
type call struct {
	method, path string
	body         any
	key          string // for idempotency
}

// toAPI makes a request that bears the session's token. The path must be escaped.
func (r *request) toAPI(method, path string, body io.Reader) *http.Request {
	if body == nil {
		body = http.NoBody
	}
	inner, _ := http.NewRequestWithContext(r.Context(), method, path, body) // an escaped path always parses
	inner.Header.Set("Authorization", "Bearer "+r.secret)
	return inner
}

// call returns a refusal as a *v1.Problem.
func (d *dashboard) call(r *request, c call) error {
	var body bytes.Buffer
	if c.body != nil {
		if err := json.NewEncoder(&body).Encode(c.body); err != nil {
			return err
		}
	}
	inner, answer := r.toAPI(c.method, c.path, &body), &recording{header: http.Header{}}
	inner.Header.Set(v1.IdempotencyHeader, c.key)
	d.routes.ServeHTTP(answer, inner)
	if answer.status < http.StatusMultipleChoices {
		return nil
	}
	problem := v1.Problemf(answer.status, "the API refused %s %s", c.method, c.path)
	_ = json.Unmarshal(answer.Bytes(), problem) // which replaces that with the cause
	return problem
}

// recording is an http.ResponseWriter that keeps what it is given.
type recording struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recording) Header() http.Header    { return r.header }
func (r *recording) WriteHeader(status int) { r.status = status }
