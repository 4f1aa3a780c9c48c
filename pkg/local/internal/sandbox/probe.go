package sandbox

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// maxRedirects is curl's.
const maxRedirects = 50

// Like Mesos's curl, probes follow redirects and take any certificate: they ask whether a task answers, and send it nothing.
var probeClient = &http.Client{
	Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	CheckRedirect: func(_ *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return errRedirects
		}
		return nil
	},
}

var errRedirects = errors.New("too many redirects")

// Probe runs a valid health check once. It returns why the check failed, in the words of Mesos's executors, or "".
func (b Box) Probe(ctx context.Context, check *pb.HealthCheck) (failure string) {
	program := "Command"
	switch CheckType(check) {
	case pb.HealthCheck_HTTP:
		program, failure = "curl", probeHTTP(ctx, check.Http)
	case pb.HealthCheck_TCP:
		program, failure = "mesos-tcp-connect", probeTCP(ctx, check.Tcp)
	default:
		if err := b.run(ctx, check.Command); err != nil {
			failure = "Command failed"
		}
	}
	if failure != "" && ctx.Err() != nil {
		return fmt.Sprintf("%s timed out after %vsecs", program, check.GetTimeoutSeconds())
	}
	return failure
}

// CheckType returns a check's type. Mesos infers a missing one for command and HTTP checks.
func CheckType(check *pb.HealthCheck) pb.HealthCheck_Type {
	switch {
	case check.Type == nil && check.Command != nil && check.Http == nil:
		return pb.HealthCheck_COMMAND
	case check.Type == nil && check.Command == nil && check.Http != nil:
		return pb.HealthCheck_HTTP
	}
	return check.GetType()
}

func probeTCP(ctx context.Context, check *pb.HealthCheck_TCPCheckInfo) string {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", check.GetPort()))
	if err != nil {
		return "TCP connection failed"
	}
	conn.Close()
	return ""
}

func probeHTTP(ctx context.Context, check *pb.HealthCheck_HTTPCheckInfo) string {
	url := fmt.Sprintf("%s://127.0.0.1:%d%s", cmp.Or(check.GetScheme(), "http"), check.GetPort(), check.GetPath())
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return curlFailure(3, "URL using bad/illegal format")
	}
	response, err := probeClient.Do(request)
	if unknown, ok := errors.AsType[*net.DNSError](err); ok {
		return curlFailure(6, "Could not resolve host: "+unknown.Name)
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" && dial.Addr != nil {
		host, port, _ := net.SplitHostPort(dial.Addr.String())
		return curlFailure(7, fmt.Sprintf("Failed to connect to %s port %s after 0 ms: Couldn't connect to server", host, port))
	}
	if errors.Is(err, errRedirects) {
		return curlFailure(47, fmt.Sprintf("Maximum (%d) redirects followed", maxRedirects))
	} else if err != nil {
		return curlFailure(52, "Empty reply from server")
	}
	response.Body.Close()
	if code := response.StatusCode; code >= http.StatusBadRequest {
		return fmt.Sprint("Unexpected HTTP response code: ", code, " ", http.StatusText(code))
	}
	return ""
}

func curlFailure(status int, text string) string {
	return fmt.Sprintf("curl exited with status %d: curl: (%[1]d) %s", status, text)
}
