package ui

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/api/service"
)

// Neither the cookie nor a link holds the token in a form that anyone but a replica can read: a browser
// sends a host's cookies to all of its ports, and keeps links in its history.
const (
	sessionPurpose = "dashboard session"
	sessionLife    = 24 * time.Hour
	linkPurpose    = "dashboard link"
	linkLife       = time.Hour

	cookiePrefix = "berth_session_"
	maxCookies   = 32
)

type session struct {
	service.Caller
	secret string
	cookie string // its name
}

// SignInLink returns an address that signs in to a replica's dashboard with a token, for the next hour.
func SignInLink(replicaURL, secret string) string {
	return replicaURL + root + "signin#ticket=" + auth.Seal(secret, linkPurpose, time.Now().Add(linkLife))
}

// sessions returns those that the request's cookies prove, the newest last. Other clusters on this host have cookies too.
func (d *dashboard) sessions(r *http.Request) (valid []session) {
	tried := 0
	for _, cookie := range r.Cookies() {
		if !strings.HasPrefix(cookie.Name, cookiePrefix) {
			continue
		}
		if tried++; tried > maxCookies {
			break
		}
		secret, _, _ := d.Tokens.Unseal(cookie.Value, sessionPurpose) // empty unless it is valid
		if caller, err := d.Authenticate(secret); err == nil {
			valid = append(valid, session{caller, secret, cookie.Name})
		}
	}
	return valid
}

func (d *dashboard) signedIn(next func(http.ResponseWriter, *request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		valid := d.sessions(r)
		if len(valid) == 0 {
			d.askForToken(w, http.StatusUnauthorized, r.URL.RequestURI(), "")
			return
		}
		signed := &request{Request: r, session: valid[len(valid)-1]}
		if d.admitPeer(w, signed) || d.admitOwn(w, r) {
			next(w, signed)
		}
	}
}

// admitOwn refuses a write that a page of another origin sent, be it only on another port.
func (d *dashboard) admitOwn(w http.ResponseWriter, r *http.Request) bool {
	err := d.protection.Check(r)
	if err != nil {
		http.Error(w, "Another site may not write to Berth: "+err.Error(), http.StatusForbidden)
	}
	return err == nil
}

func (d *dashboard) askForToken(w http.ResponseWriter, status int, next, problem string) {
	d.render(w, page{Template: "signin", Title: "Sign in", Status: status, Data: struct{ Next, Problem string }{next, problem}})
}

func (d *dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	if !d.admitOwn(w, r) {
		return
	}
	next := ownPage(r.PostFormValue("next"))
	secret, problem := strings.TrimSpace(r.PostFormValue("token")), "This cluster does not know that token."
	if ticket := r.PostFormValue("ticket"); ticket != "" {
		secret, _, _ = d.Tokens.Unseal(ticket, linkPurpose)
		problem = "This link is over an hour old, or is for another cluster. Enter a token instead."
	}
	if _, err := d.Authenticate(secret); err != nil {
		d.askForToken(w, http.StatusUnauthorized, next, problem)
		return
	}
	d.endSessions(w, r)
	setCookie(w, r, d.cookieName(), auth.Seal(secret, sessionPurpose, time.Now().Add(sessionLife)), int(sessionLife.Seconds()))
	http.Redirect(w, r, next, http.StatusSeeOther)
}

// ownPage returns an address if it is a page of the dashboard, and otherwise the overview's.
func ownPage(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || !strings.HasPrefix(address, root) || !strings.HasPrefix(path.Clean(parsed.Path), root) || strings.HasPrefix(address, root+"sign") {
		return root
	}
	return parsed.RequestURI()
}

// cookieName differs between clusters, so that two on one host do not sign each other out.
func (d *dashboard) cookieName() string {
	digest := sha256.Sum256([]byte(d.Mirror().Control().FrameworkID))
	return fmt.Sprintf("%s%x", cookiePrefix, digest[:4])
}

func (d *dashboard) signOut(w http.ResponseWriter, r *request) {
	d.endSessions(w, r.Request)
	w.WriteHeader(http.StatusNoContent)
}

func (d *dashboard) endSessions(w http.ResponseWriter, r *http.Request) {
	for _, s := range d.sessions(r) {
		setCookie(w, r, s.cookie, "", -1)
	}
}

func setCookie(w http.ResponseWriter, r *http.Request, name, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: root, MaxAge: maxAge, HttpOnly: true,
		// Lax lets a link in an alert open signed in. No GET changes anything.
		SameSite: http.SameSiteLaxMode,
		// The browser's origin also tells of a proxy that ends TLS.
		Secure: strings.HasPrefix(cmp.Or(r.Header.Get("Origin"), ownOrigin(r)), "https:"),
	})
}
