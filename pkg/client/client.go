// Package client is the Go client of Berth's HTTP API.
//
// Given several replicas, it hides the loss of any of them: a request that fails, or gets no answer
// in 300 ms, also goes to the next, and every write carries a key that makes it take effect once.
// A request that meets a limit waits for as long as the replica says, and is sent again.
// An error that a replica answered with is a *v1.Problem.
package client

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// ErrUnavailable marks a request that no replica served in time. A write may still have taken effect.
var ErrUnavailable = errors.New("no replica is available")

// Config says how to reach Berth.
type Config struct {
	// Addrs are the replicas' URLs.
	Addrs []string
	Token string
	// CAFile holds the PEM certificates to trust instead of the system's.
	CAFile string
	// Patience is how long one request keeps trying. Default 30 seconds. It waits out limits for up to four times as long.
	Patience time.Duration
}

// Client talks to one Berth cluster. It is safe for concurrent use.
type Client struct {
	http     *http.Client
	token    string
	patience time.Duration
	replicas *replicas
}

// New checks the configuration. It connects to nothing.
func New(config Config) (*Client, error) {
	addrs, err := parseAddrs(config.Addrs)
	if err != nil {
		return nil, err
	}
	token := strings.TrimSpace(config.Token)
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return nil, errors.New("the token holds a line break or another control character")
	}
	roots, err := loadRoots(config.CAFile)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSClientConfig:       &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		MaxIdleConnsPerHost:   64,
		IdleConnTimeout:       time.Minute,
		ExpectContinueTimeout: time.Second,
		DisableCompression:    true,
	}
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{
		http:     &http.Client{Transport: transport, CheckRedirect: noRedirects},
		token:    token,
		patience: cmp.Or(config.Patience, 30*time.Second),
		replicas: newReplicas(addrs),
	}, nil
}

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// HasStatus reports whether err is a replica's answer with this HTTP status.
func HasStatus(err error, status int) bool {
	var problem *v1.Problem
	return errors.As(err, &problem) && problem.Status == status
}

func parseAddrs(given []string) ([]string, error) {
	var addrs []string
	for _, addr := range given {
		if addr = strings.TrimSpace(addr); addr == "" {
			continue
		}
		u, err := url.Parse(addr)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" || u.User != nil {
			return nil, fmt.Errorf("the address %q is not a URL like http://127.0.0.1:7070", addr)
		}
		addrs = append(addrs, strings.TrimRight(u.String(), "/"))
	}
	if len(addrs) == 0 {
		return nil, errors.New("no replica's address is given")
	}
	return addrs, nil
}

func loadRoots(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("read the CA file: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("the CA file %s holds no PEM certificate", file)
	}
	return roots, nil
}
