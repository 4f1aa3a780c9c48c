package sandbox

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// Like Mesos, probes take any certificate: they ask whether a task on loopback answers, and send it nothing.
var probeClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Probe runs a valid health check once, and returns why it failed.
func (b Box) Probe(ctx context.Context, check *pb.HealthCheck) error {
	switch CheckType(check) {
	case pb.HealthCheck_HTTP:
		return probeHTTP(ctx, check.Http)
	case pb.HealthCheck_TCP:
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", check.Tcp.GetPort()))
		if err != nil {
			return err
		}
		return conn.Close()
	default:
		return b.run(ctx, check.Command)
	}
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

func probeHTTP(ctx context.Context, check *pb.HealthCheck_HTTPCheckInfo) error {
	url := fmt.Sprintf("%s://127.0.0.1:%d%s", cmp.Or(check.GetScheme(), "http"), check.GetPort(), check.GetPath())
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := probeClient.Do(request)
	if err != nil {
		return err
	}
	response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	return nil
}
