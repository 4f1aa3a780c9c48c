package ui_test

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/api/ui"
)

func TestNothingIsShownOrDoneBeforeSignIn(t *testing.T) {
	f := newFixture(t, small)
	stranger := visitor{fixture: f}
	for _, address := range everyPage(small) {
		expect(t, stranger.get(address), http.StatusUnauthorized, "Sign in to Berth")
	}
	expect(t, stranger.get(everyPage(small)["task"]+"/log"), http.StatusUnauthorized)
	expect(t, stranger.post("/ui/act/cluster/pause", nil), http.StatusUnauthorized)
	expect(t, stranger.post("/ui/signin", url.Values{"token": {"wrong"}}), http.StatusUnauthorized, "does not know that token")
	expect(t, stranger.post("/ui/signin", nil), http.StatusUnauthorized)
}

func TestTheCookieWorksOnEveryReplicaUntilItsTokenIsWithdrawn(t *testing.T) {
	cookie, other := newFixture(t, empty).signIn(operator).cookie, newFixture(t, empty)
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || strings.Contains(cookie.Value, operator) {
		t.Errorf("the cookie is %s", cookie)
	}
	there := visitor{other, cookie}
	there.page("/ui/")
	expect(t, there.get("/v1/status"), http.StatusUnauthorized)
	expect(t, there.get("/v1/status", "Authorization", "Bearer "+cookie.Value), http.StatusUnauthorized)

	other.writeTokens("another-secret-0123456789")
	if err := other.tokens.Reload(); err != nil {
		t.Fatal(err)
	}
	expect(t, there.get("/ui/"), http.StatusUnauthorized)
}

func TestACookieCopiedBeforeSignOutIsRefusedHoweverItIsSpelled(t *testing.T) {
	f, other := newFixture(t, empty), newFixture(t, empty)
	other.signOuts = f.signOuts
	v, colleague := f.signIn(operator), f.signIn(operator)
	f.cutOff.Store(true)
	if failed := v.post("/ui/signout", nil); failed.Code != http.StatusServiceUnavailable || len(failed.Result().Cookies()) > 0 {
		t.Errorf("a sign-out that was not stored got %d, with %v", failed.Code, failed.Result().Cookies())
	}
	f.cutOff.Store(false)
	expect(t, v.post("/ui/signout", nil), http.StatusNoContent)
	// The last character of base64 can have bits to spare.
	for _, last := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_" {
		copied := &http.Cookie{Name: v.cookie.Name, Value: v.cookie.Value[:len(v.cookie.Value)-1] + string(last)}
		expect(t, visitor{other, copied}.get("/ui/"), http.StatusUnauthorized, "Sign in to Berth")
		expect(t, visitor{f, copied}.post("/ui/act/cluster/pause", nil), http.StatusUnauthorized)
	}
	colleague.page("/ui/")

	expect(t, colleague.post("/ui/signin", url.Values{"token": {reader}}), http.StatusSeeOther)
	expect(t, colleague.get("/ui/"), http.StatusUnauthorized)
}

func TestACookieThatIsOldOrAlteredOpensNothing(t *testing.T) {
	v := newFixture(t, empty).signIn(admin)
	_, ticket, _ := strings.Cut(ui.SignInLink("", admin), "ticket=")
	for _, value := range []string{auth.Seal(admin, "dashboard session", time.Now().Add(-time.Second)), v.cookie.Value[4:], ticket, admin, ""} {
		v.cookie.Value = value
		expect(t, v.get("/ui/"), http.StatusUnauthorized)
	}
	v.cookie.Value = auth.Seal(admin, "dashboard session", time.Now().Add(time.Hour))
	v.page("/ui/")
}

func TestAnOldLinkSaysThatItIsOld(t *testing.T) {
	stranger := visitor{fixture: newFixture(t, empty)}
	link := func(until time.Time) url.Values {
		return url.Values{"ticket": {auth.Seal(admin, "dashboard link", until)}}
	}
	expect(t, stranger.post("/ui/signin", link(time.Now().Add(-time.Second))), http.StatusUnauthorized, "over an hour old")
	expect(t, stranger.post("/ui/signin", link(time.Now().Add(time.Hour))), http.StatusSeeOther)
}

func TestSignInLeadsOnlyToTheDashboard(t *testing.T) {
	stranger := visitor{fixture: newFixture(t, empty)}
	for next, want := range map[string]string{
		"/ui/jobs?state=failed": "/ui/jobs?state=failed", "https://example.org/ui/": "/ui/", "//example.org": "/ui/",
		`/ui/../\example.org`: "/ui/", "/ui/../\t/example.org": "/ui/", "/ui/signout": "/ui/",
	} {
		answer := stranger.post("/ui/signin", url.Values{"token": {" " + admin + "\r\n"}, "next": {next}})
		if got := answer.Header().Get("Location"); got != want {
			t.Errorf("%q leads to %q", next, got)
		}
	}
}

func TestTheCookieIsSecureBehindAProxyThatEndsTLS(t *testing.T) {
	answer := visitor{fixture: newFixture(t, empty)}.post("/ui/signin", url.Values{"token": {admin}}, "Origin", "https://example.com")
	if cookies := answer.Result().Cookies(); len(cookies) != 1 || !cookies[0].Secure {
		t.Errorf("the cookies are %v", cookies)
	}
}

func TestOnlyAPageThatAReplicaServedMayWriteFromAnotherOrigin(t *testing.T) {
	f := newFixture(t, empty)
	v, pattern := f.signIn(admin), regexp.MustCompile(`data-pass="([^"]+)"`)
	passOf := func(v visitor) string { return pattern.FindStringSubmatch(v.page("http://localhost:7070/ui/"))[1] }
	const pause = "http://localhost:7071/ui/act/cluster/pause"
	for name, headers := range map[string][]string{
		"another site":           {"Origin", "https://example.org", "Sec-Fetch-Site", "cross-site"},
		"another port":           {"Origin", "http://localhost:9999", "Sec-Fetch-Site", "same-site"},
		"an older browser":       {"Origin", "http://localhost:9999"},
		"a sandboxed frame":      {"Origin", "null"},
		"another origin's pass":  {"Origin", "http://localhost:9999", "Berth-Pass", passOf(v)},
		"another session's pass": {"Origin", "http://localhost:7070", "Berth-Pass", passOf(f.signIn(reader))},
	} {
		if v.post(pause, nil, headers...).Code != http.StatusForbidden || len(f.submitted()) > 0 {
			t.Errorf("%s may write", name)
		}
		if v.get("http://localhost:7071/ui/", headers...).Header().Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%s may read", name)
		}
		expect(t, v.post("http://localhost:7071/ui/signin", url.Values{"token": {reader}}, headers...), http.StatusForbidden)
	}
	expect(t, v.post(pause, nil, "Origin", "http://localhost:7070", "Sec-Fetch-Site", "same-site", "Berth-Pass", passOf(v)), http.StatusSeeOther)
}

func TestAPageMayConnectOnlyToReplicasThatGetItsCookie(t *testing.T) {
	v := newFixture(t, empty).signIn(reader)
	for address, want := range map[string]string{
		"http://b.example.com:8080/ui/": "connect-src 'self' http://b.example.com", "http://a.example.com/ui/": "connect-src 'self'", "https://b.example.com:8080/ui/": "connect-src 'self'",
	} {
		if policy := v.get(address).Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || !strings.HasSuffix(policy, want) {
			t.Errorf("%s has the policy %s", address, policy)
		}
	}
}
