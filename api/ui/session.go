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
	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/api/failure"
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

// session is a cookie that opens. It may have been signed out of.
type session struct {
	auth.Unsealed
	cookie string // its name
}

func (s session) stored() backend.Session { return backend.Session{ID: s.ID, Until: s.Until.Unix()} }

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
		if opened, opens := d.Tokens.Unseal(cookie.Value, sessionPurpose); opens {
			valid = append(valid, session{opened, cookie.Name})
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
		if !d.admitPeer(w, signed) && !d.admitOwn(w, r) {
			return
		}
		var err error
		if signed.Caller, err = d.Admit(signed.session.Secret); err == nil {
			defer signed.Done()
			err = cmp.Or(signed.CheckSession(r.Context(), signed.session.stored()), checkAddress(r.URL))
		}
		switch {
		case err == nil:
			next(w, signed)
		case failure.KindOf(err) == failure.Unauthenticated:
			d.askForToken(w, http.StatusUnauthorized, r.URL.RequestURI(), "")
		default:
			d.refuse(w, err)
		}
	}
}

func checkAddress(address *url.URL) error {
	return cmp.Or(service.CheckParameter("path", address.Path), service.CheckParameter("query", address.RawQuery))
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
	drawn, err := d.render(page{Template: "signin", Title: "Sign in", Status: status, Data: struct{ Next, Problem string }{next, problem}})
	if err != nil {
		d.refuse(w, err)
		return
	}
	drawn.send(w, w)
}

func (d *dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	if !d.admitOwn(w, r) {
		return
	}
	next := ownPage(r.PostFormValue("next"))
	secret, problem := strings.TrimSpace(r.PostFormValue("token")), "This cluster does not know that token."
	if ticket := r.PostFormValue("ticket"); ticket != "" {
		opened, _ := d.Tokens.Unseal(ticket, linkPurpose)
		secret, problem = opened.Secret, "This link is over an hour old, or is for another cluster. Enter a token instead."
	}
	if _, known := d.Tokens.Lookup(secret); !known {
		d.askForToken(w, http.StatusUnauthorized, next, problem)
		return
	}
	if err := d.endSessions(w, r); err != nil {
		// Somebody who signs in during an outage most likely wants to look into it.
		d.Logger.Warn("an earlier session was not signed out of", "error", err)
	}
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
	if err := d.endSessions(w, r.Request); err != nil {
		d.refuse(w, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// endSessions removes a cookie only once its copies are refused too, so that a sign-out which fails can be tried again.
func (d *dashboard) endSessions(w http.ResponseWriter, r *http.Request) error {
	for _, s := range d.sessions(r) {
		caller, err := d.Admit(s.Secret)
		if err != nil {
			return err
		}
		err = caller.SignOut(r.Context(), s.stored())
		if caller.Done(); err != nil {
			return err
		}
		setCookie(w, r, s.cookie, "", -1)
	}
	return nil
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
