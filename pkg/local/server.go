package local

import (
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
)

var (
	errUnauthorized = wire.Refuse(http.StatusUnauthorized, "401 Unauthorized.")
	errNoLeader     = wire.Refuse(http.StatusServiceUnavailable, "No leader elected")
)

// route is a handler that leaves the writing of refusals to ServeHTTP. It runs without the lock.
type route func(http.ResponseWriter, *http.Request) error

func (handle route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := handle(w, r); err != nil {
		wire.WriteError(w, err)
	}
}

// agentIP is where every agent listens.
func (c *Cluster) agentIP() string {
	if ip := c.masters[0].address.Addr(); ip.Is4() {
		return ip.String()
	}
	return "127.0.0.1"
}

func (c *Cluster) serve(address string, handler http.Handler) (netip.AddrPort, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          c.config.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
	c.servers = append(c.servers, server)
	c.goroutines.Go(func() { _ = server.Serve(listener) }) // it ends with Close
	return listener.Addr().(*net.TCPAddr).AddrPort(), nil
}

func (c *Cluster) masterRoutes(m *master) http.Handler {
	mux := http.NewServeMux()
	for _, prefix := range []string{"", "/master"} {
		mux.Handle("POST "+prefix+"/api/v1/scheduler", c.onLeader(m, c.serveScheduler))
		mux.Handle("POST "+prefix+"/api/v1", c.onLeader(m, c.serveOperator))
		mux.Handle("GET "+prefix+"/roles", c.onLeader(m, c.serveRoles))
		mux.HandleFunc("GET "+prefix+"/health", func(http.ResponseWriter, *http.Request) {})
	}
	return c.whileUp(m, c.authenticated(mux))
}

func (c *Cluster) agentRoutes(a *agent) http.Handler {
	guarded, mux := http.NewServeMux(), http.NewServeMux()
	guarded.Handle("GET /files/read", route(a.serveFilesRead))
	for _, prefix := range []string{"", agentPath} {
		guarded.Handle("POST "+prefix+"/api/v1", route(func(w http.ResponseWriter, r *http.Request) error {
			return c.serveAgentOperator(a, w, r)
		}))
		mux.Handle("POST "+prefix+"/api/v1/executor", route(func(w http.ResponseWriter, r *http.Request) error {
			return c.serveExecutor(a, w, r)
		}))
	}
	mux.Handle("/", c.authenticated(guarded))
	return mux
}

func (c *Cluster) authenticated(next http.Handler) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		principal, secret, _ := r.BasicAuth()
		known := principal == c.config.Principal || slices.Contains(c.config.MorePrincipals, principal)
		if !known || subtle.ConstantTimeCompare([]byte(secret), []byte(c.config.Secret)) != 1 {
			w.Header().Set("WWW-Authenticate", `Basic realm="mesos"`)
			return errUnauthorized
		}
		next.ServeHTTP(w, r)
		return nil
	}
}
