package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/berth-scheduler/berth/api"
	"github.com/berth-scheduler/berth/api/limit"
	"github.com/berth-scheduler/berth/api/service"
	"github.com/berth-scheduler/berth/api/ui"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/replica"
)

// shutdownPatience is how long answers that are under way may take, once the replica has stopped.
const shutdownPatience = 2 * time.Second

// Run serves until ctx ends, and then hands over. It outlasts any outage of etcd or Mesos.
func Run(ctx context.Context, s *Settings, version string) error {
	p, err := s.plan()
	if err != nil {
		return err
	}
	p.replica.Version, p.replica.Cores = version, usableCores()
	r, err := replica.New(p.replica)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stopAPI, err := p.serve("listen", s.Listen, p.tls, p.routes(r, s), fail)
	if err != nil {
		return err
	}
	defer stopAPI()
	if s.Pprof != "" {
		stopProfiles, err := p.serve("pprof", s.Pprof, nil, profileRoutes(), fail)
		if err != nil {
			return err
		}
		defer stopProfiles()
	}
	p.followTokens(ctx)
	p.replica.Log.Info("serving", "id", p.replica.ID, "url", p.replica.URL, "version", version)
	err = r.Run(ctx)
	if broken, ok := errors.AsType[listenerError](context.Cause(ctx)); ok {
		return errors.Join(err, broken)
	}
	return err
}

func (p *plan) routes(r *replica.Replica, s *Settings) http.Handler {
	routes := http.NewServeMux()
	routes.Handle(replica.PeerPath, r.PeerHandler())
	svc := service.New(r, service.Config{
		Tokens: p.tokens, Policy: s.Policy, HostSuffix: s.HostSuffix, Version: p.replica.Version,
		Limits: limit.Defaults(p.replica.Cores), Logs: r.Mesos(), Logger: p.replica.Log.Named("api"),
		CheckSecret: func(name string) error { return mesos.CheckSecret(s.SecretsDir, name) },
	})
	routes.Handle("/", api.New(svc, r.Metrics()))
	ui.Mount(routes, svc)
	return routes
}

// profileRoutes refuses other host names, by which a web page could reach a loopback address.
func profileRoutes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("/debug/pprof/", pprof.Index)
	routes.HandleFunc("/debug/pprof/profile", pprof.Profile)
	routes.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host, _, _ := net.SplitHostPort(r.Host); !isLoopback(host) {
			http.Error(w, "profiles are served to loopback addresses only", http.StatusForbidden)
			return
		}
		routes.ServeHTTP(w, r)
	})
}

type listenerError struct{ error }

// serve listens at once and serves in the background. A replica that others cannot reach must not lead, so a later fault calls fail.
func (p *plan) serve(flag, addr string, secure *tls.Config, routes http.Handler, fail context.CancelCauseFunc) (stop func(), err error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	server := api.NewServer(routes, p.replica.Log.Named("http"))
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			fail(listenerError{fmt.Errorf("--%s: %w", flag, err)})
		}
	}()
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownPatience)
		defer cancel()
		_ = server.Shutdown(ctx) // Close ends what is left
		server.Close()
	}, nil
}

// followTokens reads the tokens file again whenever it changes, and at once on SIGHUP.
func (p *plan) followTokens(ctx context.Context) {
	log := p.replica.Log.Named("tokens")
	go p.tokens.Follow(ctx, log)
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		defer signal.Stop(hangUps)
		for {
			select {
			case <-ctx.Done():
				return
			case <-hangUps:
				if err := p.tokens.Reload(); err != nil {
					log.Error("the tokens stay as they were", "error", err)
				}
			}
		}
	}()
}
