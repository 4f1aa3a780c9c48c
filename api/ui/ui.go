// Package ui serves the dashboard: pages rendered on the server, and a little script that keeps them current.
// It reads and writes through api/service, as the API does, so a token may do here just what it may do there.
package ui

import (
	"embed"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/api"
	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/service"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/internal/base/share"
	"github.com/berth-scheduler/berth/pkg/state"
)

//go:embed static templates
var files embed.FS

const (
	root = "/ui/"
	// healthHeader tells the script that a replica answered, and whether another might know better.
	healthHeader = "Berth-Dashboard"
	maxFormBytes = 16 << 10
	// drawingLife is below the time between one page's refreshes, so no page sees a drawing twice.
	drawingLife = 900 * time.Millisecond
)

type dashboard struct {
	*service.Service
	templates  map[string]*template.Template
	mux        *http.ServeMux
	protection http.CrossOriginProtection
	drawings   share.Values[drawing]
}

// Mount adds the dashboard to mux under /ui/, and redirects / there.
func Mount(mux *http.ServeMux, svc *service.Service) {
	d := &dashboard{Service: svc, mux: http.NewServeMux()}
	d.templates, d.drawings.Keep = parseTemplates(d.HostSuffix), drawingLife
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
		"volumes":                   volumeList,
		"volumes/{id}":              volumeDetail,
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
	d.mux.Handle("GET /ui/tasks/{id}/usage", d.signedIn(d.usage))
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
	service.Caller
	session session
	view    view.View // set for a builder
}

func (r *request) param(name string) string { return strings.TrimSpace(r.URL.Query().Get(name)) }

// A builder gathers what one page shows.
type builder func(*request) (page, error)

// show answers with a page. Open pages that ask for the same at about the same time share one drawing of it.
func (d *dashboard) show(build builder) func(http.ResponseWriter, *request) {
	return func(w http.ResponseWriter, r *request) {
		stored, unread := r.Latest(r.Context())
		stale := unread != nil
		draw := func() (drawing, error) { return d.draw(r, build, stored, stale) }
		var drawn drawing
		var err error
		// Only the script sends a pass. A confirmation has a key of its own. Any write changes the edition, so each shows at once.
		if r.Header.Get(passHeader) != "" && !strings.HasPrefix(r.URL.Path, root+"act/") {
			key := fmt.Sprintf("%q %v %q %q %s %t", r.session.Secret, r.Token(), ownOrigin(r.Request), r.URL.RequestURI(), view.EventEdition(stored), stale)
			drawn, err = d.drawings.Get(r.Context(), key, draw)
		} else {
			drawn, err = draw()
		}
		if err == nil {
			err = r.AnswerShared(r.Context(), len(drawn.html))
		}
		if err != nil {
			d.refuse(w, err)
			return
		}
		if stale {
			w.Header().Set(healthHeader, "stale")
		}
		w.Header().Set("Content-Security-Policy", securityPolicy(drawn.peers))
		drawn.send(w, r.Paced(r.Context(), w))
	}
}

func (d *dashboard) draw(r *request, build builder, stored *state.State, stale bool) (drawing, error) {
	around := d.frame(r, stored, stale) // before the turn, since it may wait for the other replicas
	var err error
	if r.view, err = r.Open(r.Context(), stored); err != nil {
		return drawing{}, err
	}
	p, err := build(r)
	if failure.KindOf(err) == failure.TooMany {
		return drawing{}, err
	} else if err != nil {
		p = d.problemPage(err)
	}
	p.Frame = around
	return d.render(p)
}

// refuse answers without a page. Where another replica or a later try may do better, the script is told so, and keeps what it shows.
func (d *dashboard) refuse(w http.ResponseWriter, err error) {
	problem := api.Problem(err, d.Logger)
	maps.Copy(w.Header(), problem.GetHeaders())
	w.Header().Del(healthHeader)
	http.Error(w, problem.Detail, problem.Status)
}

func noPage(r *request) (page, error) {
	return page{}, failure.NotFound.Errorf("there is no page at %.300s", r.URL.Path)
}
