// Package ui serves the dashboard: pages rendered on the server, and a little script that keeps them current.
// It reads and writes through api/service, as the API does, so a token may do here just what it may do there.
package ui

import (
	"embed"
	"html/template"
	"net/http"
	"net/url"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/service"
	"github.com/berth-scheduler/berth/api/view"
)

//go:embed static templates
var files embed.FS

const (
	root = "/ui/"
	// healthHeader tells the script that a replica answered, and whether another might know better.
	healthHeader = "Berth-Dashboard"
	maxFormBytes = 16 << 10
)

type dashboard struct {
	*service.Service
	templates  map[string]*template.Template
	mux        *http.ServeMux
	protection http.CrossOriginProtection
}

// Mount adds the dashboard to mux under /ui/, and redirects / there.
func Mount(mux *http.ServeMux, svc *service.Service) {
	d := &dashboard{Service: svc, mux: http.NewServeMux()}
	d.templates = parseTemplates(d.HostSuffix)
	for path, build := range map[string]builder{
		"{$}":                       overviewPage,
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
		"act/{kind}/{verb}":         confirm,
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
		var unread error
		r.view, unread = r.ReadOrLast(r.Context())
		stale := unread != nil
		p, err := build(r)
		if err != nil {
			p = d.problemPage(err)
		}
		p.Frame = d.frame(r, stale)
		if stale {
			w.Header().Set(healthHeader, "stale")
		}
		w.Header().Set("Content-Security-Policy", securityPolicy(p.Frame.Peers))
		d.render(w, p)
	}
}

func noPage(r *request) (page, error) {
	return page{}, failure.NotFound.Errorf("there is no page at %s", r.URL.Path)
}
