package ui_test

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/berth-scheduler/berth/pkg/state"
)

var screenshots = flag.String("screenshots", "", "write pictures of the pages into this `directory`")

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestInABrowser(t *testing.T) {
	t.Parallel()
	shared := newBrowser(t)
	for name, test := range map[string]func(browser, *fixture){
		"an update keeps focus, typed text and scroll":            updateKeepsThePlace,
		"the page says that it reconnects, and does":              reconnectsByItself,
		"a withdrawn token ends the session on an open page":      withdrawnTokenEndsSession,
		"a refusal is shown, and can be mended":                   refusalCanBeMended,
		"a page on another port can neither read nor write":       otherPortIsRefused,
		"a count is previewed before it is set":                   scalingIsPreviewed,
		"no page is wider than a phone, or runs what users wrote": fitsAPhone,
		"searches and filters find what is typed":                 searchesFind,
		"long texts show what differs, and open":                  longTextsOpen,
		"a failed task is found, and outlasts its record":         failedTaskIsFound,
		"a phone shows who, how full and how a deploy stands":     phoneHidesNothing,
		"only what would be accepted is offered":                  offersAreAccepted,
		"figures and states are true":                             figuresAreTrue,
		"the focus stays near a row that has gone":                focusOutlivesItsRow,
		"an instance's idle volumes are destroyed together":       idleVolumesAreDestroyedTogether,
		"a drain asks what becomes of volumes":                    drainAsksAboutVolumes,
		"a canary is promoted":                                    canaryIsPromoted,
		"sidecars and system jobs show, also on a phone":          sidecarsAndSystemJobsShow,
	} {
		t.Run(name, func(t *testing.T) {
			b := browser{t, shared.ctx}
			run(b, chromedp.EmulateViewport(1360, 860)) // the tests come in any order, and some change it
			test(b, newFixture(t, typical))
			b.keys("#sign-out button", enter)
			b.sees("h1", "Sign in")
		})
	}
}

func updateKeepsThePlace(b browser, f *fixture) {
	b.signIn(serve(b.t, f)+"/ui/events", reader)
	run(b, chromedp.EmulateViewport(1000, 400))
	defer run(b, chromedp.ResetViewport())
	b.keys("main", "/")
	run(b, chromedp.KeyEvent("\bhalf typed")) // a simulated key is typed even when the page has taken it
	b.assert("scrollTo(0, 20), scrollY === 20")
	f.change(&state.Event{Seq: 1000, Type: "job.scale", Message: "something new"})
	b.sees("tbody tr", "something new")
	b.assert("document.activeElement.value === 'half typed' && scrollY === 20")

	b.keys("tbody a", "")
	b.assert("window.focused = document.activeElement")
	f.change(&state.Event{Seq: 1001, Type: "job.scale", Job: "cache", Message: "something newer"})
	b.sees("tbody tr", "something newer")
	b.assert("document.activeElement === focused && focused.textContent === 'web'")
}

func reconnectsByItself(b browser, f *fixture) {
	var down atomic.Bool
	b.signIn(serve(b.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(w, "as a proxy without a replica says", http.StatusBadGateway)
			return
		}
		f.ServeHTTP(w, r)
	}))+"/ui/jobs", reader)
	down.Store(true)
	b.sees("#adrift", "No replica answers")
	b.sees("#adrift", "http://b.example.com")
	b.sees("main", "shop-1")
	b.keys("a[href='/ui/racks']", enter)
	down.Store(false)
	b.sees("h1", "Racks")
	b.sees("#pulse", "Live")
	b.assert("history.back(), true")
	b.sees("h1", "Jobs")
}

func withdrawnTokenEndsSession(b browser, f *fixture) {
	address := serve(b.t, f) + "/ui/jobs"
	b.signIn(address, operator)
	f.writeTokens("another-secret-0123456789")
	if err := f.tokens.Reload(); err != nil {
		b.t.Fatal(err)
	}
	b.sees("h1", "Sign in")
	b.signIn(address, reader)
}

func refusalCanBeMended(b browser, f *fixture) {
	b.signIn(serve(b.t, f)+"/ui/act/agents/decommission?name=node-1", operator)
	b.keys("[name=reason]", "bad disk\tsoon"+enter)
	b.sees("[role=alert]", "is not a time above zero")
	b.keys("[name=deadline]", "\b\b\b\b1h"+enter)
	b.sees("#toast", "has begun")
	b.sees("h1", "Agents / node-1")
	if commands := f.submitted(); len(commands) != 1 || commands[0].Reason != "bad disk" || commands[0].Machine.Deadline.Hours() != 1 {
		b.t.Errorf("submitted: %+v", commands)
	}
}

func scalingIsPreviewed(b browser, f *fixture) {
	b.signIn(serve(b.t, f)+"/ui/act/jobs/scale?name=web&number=9", operator)
	b.sees("#preview", "instances: 9")
	b.until(`(document.querySelector("[name=number]").value = "12") === "12"`)
	b.keys("#preview-again", enter)
	b.sees("#preview", "instances: 12")
	if commands := f.submitted(); len(commands) > 0 {
		b.t.Errorf("submitted: %+v", commands[0])
	}
}

func otherPortIsRefused(b browser, f *fixture) {
	dashboard := serve(b.t, f)
	b.signIn(dashboard+"/ui/", admin)
	b.open(serve(b.t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method=post action="%s/ui/act/cluster/pause"><button>Pause</button></form>
			<script>fetch("%[1]s/ui/jobs", {credentials: "include"}).then(() => document.title = "read", () => document.title = "refused")</script>`, dashboard)
	})))
	b.until("document.title === 'refused'")
	b.keys("button", enter)
	b.sees("body", "Another site may not write")
	if len(f.submitted()) > 0 {
		b.t.Error("the write got through")
	}
	b.open(dashboard + "/ui/")
}

func fitsAPhone(b browser, f *fixture) {
	address := serve(b.t, f)
	b.signIn(address+"/ui/", admin)
	run(b, chromedp.EmulateViewport(360, 740))
	defer run(b, chromedp.ResetViewport())
	for name, path := range everyPage(typical) {
		b.open(address + path)
		b.assert(fmt.Sprintf("%q && document.documentElement.scrollWidth <= 360 && !document.getElementById('injected')", name))
	}
}

func (b browser) photograph(name string, picture chromedp.Action[[]byte]) {
	b.t.Helper()
	if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), run(b, picture), 0o644); err != nil {
		b.t.Fatal(err)
	}
}

func (b browser) emulate(scheme string, width, height int64) {
	b.t.Helper()
	run(b, chromedp.EmulateViewport(width, height))
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

func wantScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("give -screenshots DIRECTORY for pictures to look at")
	}
}

func TestScreenshotsOfEveryPage(t *testing.T) {
	wantScreenshots(t)
	b := newBrowser(t)
	for name, s := range map[string]size{"empty": empty, "typical": typical, "medium": {racks: 12, agents: 480, tasks: 6000}, "large": large} {
		t.Run(name, func(t *testing.T) {
			b, address := browser{t, b.ctx}, serve(t, newFixture(t, s))
			b.open(address + "/ui/signin")
			b.photograph("signin", chromedp.CaptureScreenshot())
			b.signIn(address+"/ui/signin", admin)
			for page, path := range everyPage(s) {
				b.open(address + path)
				b.sees("#pulse", "Live")
				for look, width := range map[string]int64{"light": 1360, "dark": 1360, "phone": 390} {
					b.emulate(map[string]string{"light": "light", "dark": "dark", "phone": "light"}[look], width, 700)
					b.photograph(name+"-"+look+"-"+page, chromedp.FullScreenshot(100))
				}
			}
		})
	}
}

func TestScreenshotsOfVolumesCanariesAndSidecars(t *testing.T) {
	wantScreenshots(t)
	b, f := newBrowser(t), newFixture(t, typical)
	added, address := addFeatures(f), serve(t, f)
	b.signIn(address+"/ui/signin", admin)
	for page, path := range added.pages() {
		b.open(address + path)
		for _, width := range []int64{390, 1360} {
			b.emulate("light", width, 700)
			b.photograph(fmt.Sprintf("%s-%d", page, width), chromedp.FullScreenshot(100))
		}
	}
}

func (b browser) photographInEachLook(name string) {
	for _, width := range []int64{390, 1360} {
		for _, scheme := range []string{"light", "dark"} {
			b.emulate(scheme, width, 700)
			b.assert(fmt.Sprintf("%q && document.documentElement.scrollWidth <= %d", name, width))
			b.photograph(fmt.Sprintf("sick-%d-%s-%s", width, scheme, name), chromedp.FullScreenshot(100))
		}
	}
}

// walk presses Tab from the top of a page to its end, and returns the stops. Each must be on the screen, and show its focus.
func (b browser) walk() (stops []string) {
	b.t.Helper()
	b.keys(".skip", "")
	for range 500 {
		run(b, chromedp.KeyEvent("\t"))
		stop := run(b, chromedp.Evaluate[string](`((e, box = e.getBoundingClientRect()) => e.matches("body, .skip") ? "" :
			(getComputedStyle(e).outlineStyle === "none" || box.width === 0 || box.bottom < 0 || box.top > innerHeight ? "!" : "") +
			(e.ariaLabel || e.name || e.innerText || e.title || "!nameless").slice(0, 24).replaceAll("\n", " "))(document.activeElement)`))
		if stop == "" {
			return stops
		} else if stop[0] == '!' {
			b.t.Errorf("the focus is on something hidden, unmarked or nameless after %q: %s", stops, stop)
		}
		stops = append(stops, stop)
	}
	b.t.Errorf("the focus never leaves the page: %q", stops[len(stops)-5:])
	return stops
}
