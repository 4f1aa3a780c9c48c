package mesos

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berth-scheduler/berth/internal/base/share"
)

const (
	protobufType  = "application/x-protobuf"
	operatorPath  = "/api/v1"
	schedulerPath = "/api/v1/scheduler"

	dialTimeout    = 3 * time.Second
	maxRefusalText = 2 << 10
	// maxAnswer is above the task list of a master with a million tasks.
	maxAnswer = 2<<30 - 1
)

// Client reaches the masters and their agents. It is safe for concurrent use.
type Client struct {
	config        Config
	masters       *masterList
	authorization string // empty without a secret
	http          *http.Client
	leader        atomic.Pointer[url.URL] // the master to ask first; nil until one has been found
	samples       share.Values[*agentSamples]
}

// NewClient checks the settings. It does not connect.
func NewClient(config Config) (*Client, error) {
	c := &Client{config: config.withDefaults()}
	if err := c.config.validate(); err != nil {
		return nil, err
	}
	var err error
	if c.masters, err = newMasterList(config.Masters, config.TLS != nil); err != nil {
		return nil, err
	}
	if config.Secret != "" {
		c.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(config.Principal+":"+config.Secret))
	}
	c.http = c.newHTTPClient(dialer.DialContext)
	return c, nil
}

var dialer = &net.Dialer{Timeout: dialTimeout}

func (c *Client) newHTTPClient(dial func(ctx context.Context, network, address string) (net.Conn, error)) *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext:         dial,
			TLSClientConfig:     c.config.clientTLS(),
			TLSHandshakeTimeout: dialTimeout,
			IdleConnTimeout:     maxIdle,
			DisableCompression:  true, // a master compresses on its one busy thread
		},
	}
}

// Name returns the framework's name.
func (c *Client) Name() string { return c.config.Name }

// Close ends the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// message is a generated protobuf message.
type message interface {
	MarshalVT() ([]byte, error)
	UnmarshalVT([]byte) error
}

func (c *Client) header() http.Header {
	header := http.Header{"Content-Type": {protobufType}, "Accept": {protobufType}}
	if c.authorization != "" {
		header.Set("Authorization", c.authorization)
	}
	return header
}

func (c *Client) post(ctx context.Context, to string, call message) (*http.Response, error) {
	body, err := call.MarshalVT()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = c.header()
	return roundTrip(c.http, request)
}

// roundTrip returns a response with status 200, or an error. Any other status is a *refusal.
func roundTrip(client *http.Client, request *http.Request) (*http.Response, error) {
	response, err := client.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapped.Err // callers name the peer themselves
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, readRefusal(response)
	}
	return response, nil
}

// exchange makes one call of an operator API.
func (c *Client) exchange(ctx context.Context, base string, call, answer message, maxBytes int64) error {
	response, err := c.post(ctx, base+operatorPath, call)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxBytes))
	if err != nil {
		return fmt.Errorf("reading the answer: %w", err)
	}
	if err := answer.UnmarshalVT(body); err != nil {
		return fmt.Errorf("the answer is not a Mesos message: %w", err)
	}
	return nil
}

// refusal is an answer with an unwanted status.
type refusal struct {
	status   int
	text     string
	location string
}

func readRefusal(response *http.Response) *refusal {
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalText)) // the status says enough without it
	return &refusal{response.StatusCode, cutQuotes(strings.TrimSpace(string(text))), response.Header.Get("Location")}
}

func refusedWith(err error, status int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == status
}

func (r *refusal) Error() string {
	status := fmt.Sprintf("%d %s", r.status, http.StatusText(r.status))
	switch {
	case r.status == http.StatusUnauthorized:
		return status + ": the Mesos principal and secret are missing or wrong"
	case r.location != "":
		return fmt.Sprintf("%s: redirected to %q", status, r.location)
	case r.text != "":
		return fmt.Sprintf("%s: %q", status, r.text)
	}
	return status
}
