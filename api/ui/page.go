package ui

import (
	"bytes"
	"cmp"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/berth-scheduler/berth/api"
	"github.com/berth-scheduler/berth/api/auth"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/state"
)

// pageSize is how many rows a list shows at once.
const pageSize = 50

// page is one answer. Its template is given Data, and layout.html the whole.
type page struct {
	Template string
	Title    string
	Section  string // in the top bar
	Status   int    // zero is 200
	Still    bool   // it is not kept current
	Data     any
	Frame    *frame // nil before sign-in
}

// frame is what surrounds every page.
type frame struct {
	Token      auth.Token
	Version    string
	Stale      bool
	Leaderless bool
	Brake      *state.Brake
	Pass       string
	// Peers and Elsewhere are the other replicas; see otherReplicas.
	Peers, Elsewhere []string
}

func (d *dashboard) frame(r *request, stored *state.State, stale bool) *frame {
	leader, self := d.Leader()
	f := &frame{
		Token: r.Token(), Version: d.Version, Stale: stale, Leaderless: leader == "" && !self,
		Brake: stored.Control().Brake, Pass: issuePass(r),
	}
	// The script keeps the replicas that it was loaded with, so it need not wait for them again.
	if r.Header.Get(passHeader) == "" {
		f.Peers, f.Elsewhere = d.otherReplicas(r.Request)
	}
	return f
}

// parseTemplates gives each file in templates/pages its own copy of the shared ones.
func parseTemplates(hostSuffix string) map[string]*template.Template {
	shared := template.Must(template.New("layout.html").Funcs(functions(hostSuffix)).ParseFS(files, "templates/*.html"))
	entries, _ := fs.ReadDir(files, "templates/pages") // embedded, so it is there
	pages := map[string]*template.Template{}
	for _, entry := range entries {
		own := template.Must(shared.Clone())
		pages[strings.TrimSuffix(entry.Name(), ".html")] = template.Must(own.ParseFS(files, "templates/pages/"+entry.Name()))
	}
	return pages
}

// drawing is a rendered page. It never changes.
type drawing struct {
	html   []byte
	status int
	peers  []string
}

func (d *dashboard) render(p page) (drawing, error) {
	var html bytes.Buffer
	if err := d.templates[p.Template].Execute(&html, p); err != nil {
		d.Logger.Error("a page could not be rendered", "page", p.Template, "error", err)
		return drawing{}, v1.Problemf(http.StatusInternalServerError, "The page could not be rendered. This replica's log says why.")
	}
	drawn := drawing{html: html.Bytes(), status: cmp.Or(p.Status, http.StatusOK)}
	if p.Frame != nil {
		drawn.peers = p.Frame.Peers
	}
	return drawn, nil
}

func (p drawing) send(w http.ResponseWriter, body io.Writer) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(p.status)
	_, _ = body.Write(p.html) // it fails only when the client has gone
}

func (d *dashboard) problemPage(err error) page {
	problem := api.Problem(err, d.Logger)
	return page{Template: "problem", Title: problem.Title, Status: problem.Status, Data: problem}
}

// pager holds the links below a list. Each may be empty.
type pager struct{ First, Next string }

func (r *request) paging() v1.Page { return v1.Page{Limit: pageSize, After: r.param("after")} }

func (r *request) pager(next string) (p pager) {
	query := r.URL.Query()
	if query.Has("after") {
		query.Del("after")
		p.First = r.URL.EscapedPath() + "?" + query.Encode()
	}
	if next != "" {
		query.Set("after", next)
		p.Next = r.URL.EscapedPath() + "?" + query.Encode()
	}
	return p
}

// some is the start of a list that may be too long to show.
type some[T any] struct {
	Items []T
	More  int
}

func first[T any](limit int, items []T) some[T] {
	shown := min(limit, len(items))
	return some[T]{items[:shown], len(items) - shown}
}
