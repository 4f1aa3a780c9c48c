// Package ui serves the dashboard: pages rendered on the server, and a little script that keeps them current.
// It reads through api/view and sends every write to the API's own handler, so a token may do here just what it may do there.
package ui

import (
	"context"
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/api"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
)

//go:embed static templates
var files embed.FS

const (
	root = "/ui/"
	// healthHeader tells the script that a replica answered, and whether another might know better.
	healthHeader = "Berth-Dashboard"
	// readPatience is how long a page waits for etcd before it shows what this replica last saw.
	readPatience = time.Second
	maxFormBytes = 16 << 10
)

type dashboard struct {
	api.Options
	backend    api.Backend
	routes     http.Handler // the API's
	templates  map[string]*template.Template
	mux        *http.ServeMux
	protection http.CrossOriginProtection
}

// Mount adds the dashboard to mux under /ui/, and redirects / there. Routes is what api.New made of the same backend and options.
func Mount(mux *http.ServeMux, backend api.Backend, routes http.Handler, options api.Options) {
	d := &dashboard{Options: options, backend: backend, routes: routes, mux: http.NewServeMux()}
	if d.Logger == nil {
		d.Logger = hclog.NewNullLogger()
	}
	d.templates = parseTemplates(d.HostSuffix)
	for path, build := range map[string]builder{
		"{$}":                       d.overview,
		"jobs":                      jobList,
		"jobs/{name}":               jobSummary,
		"jobs/{name}/history":       jobHistory,
		"jobs/{name}/spec":          jobSpec,
		"jobs/{name}/runs":          jobRuns,
		"jobs/{name}/runs/{number}": jobRun,
		"tasks":                     taskList,
		"tasks/{id}":                taskDetail,
		"agents":                    agentList,
		"agents/{name}":             agentDetail,
		"racks":                     rackList,
		"racks/{name}":              rackDetail,
		"events":                    eventList,
		"failovers":                 failoverList,
		"act/{kind}/{verb}":         d.confirm,
		"":                          noPage,
	} {
		d.mux.Handle("GET "+root+path, d.signedIn(d.show(build)))
	}
	d.mux.Handle("POST /ui/act/{kind}/{verb}", d.signedIn(d.act))
	d.mux.Handle("GET /ui/tasks/{id}/log", d.signedIn(d.log))
	d.mux.Handle("GET /ui/ping", d.signedIn(func(w http.ResponseWriter, _ *request) { w.WriteHeader(http.StatusNoContent) }))
	d.mux.Handle("POST /ui/signout", d.signedIn(d.signOut))
	d.mux.HandleFunc("POST /ui/signin", d.signIn)
	d.mux.HandleFunc("GET /ui/signin", func(w http.ResponseWriter, _ *http.Request) { d.askForToken(w, http.StatusOK, root, "") })
	d.mux.HandleFunc("GET /ui/static/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, files, "static/"+url.PathEscape(r.PathValue("file")))
	})
	d.mux.HandleFunc("OPTIONS /ui/", preflight)
	mux.Handle(root, d)
	mux.Handle("GET /{$}", http.RedirectHandler(root, http.StatusFound))
}

func (d *dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Content-Security-Policy", securityPolicy(nil))
	header.Set(healthHeader, "current")
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	d.mux.ServeHTTP(w, r)
}

// request comes from someone who is signed in.
type request struct {
	*http.Request
	session
	view view.View // set for a builder
}

func (r *request) param(name string) string { return r.URL.Query().Get(name) }

// A builder gathers what one page shows.
type builder func(*request) (page, error)

func (d *dashboard) show(build builder) func(http.ResponseWriter, *request) {
	return func(w http.ResponseWriter, r *request) {
		stale := d.read(r)
		p, err := build(r)
		if err != nil {
			p = problemPage(err)
		}
		p.Frame = d.frame(r, stale)
		if stale {
			w.Header().Set(healthHeader, "stale")
		}
		w.Header().Set("Content-Security-Policy", securityPolicy(p.Frame.Peers))
		d.render(w, p)
	}
}

// read gives a request its view, and reports whether that may be out of date.
func (d *dashboard) read(r *request) (stale bool) {
	ctx, cancel := context.WithTimeout(r.Context(), readPatience)
	defer cancel()
	r.view = view.View{Token: r.token, HostSuffix: d.HostSuffix}
	var err error
	if r.view.State, err = d.backend.Read(ctx); err != nil {
		r.view.State, _ = d.backend.Watch()
		return true
	}
	r.view.Leader = d.backend
	return false
}

func noPage(r *request) (page, error) {
	return page{}, v1.Problemf(http.StatusNotFound, "there is no page at %s", r.URL.Path)
}
