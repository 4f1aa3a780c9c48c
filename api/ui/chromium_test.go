package ui_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

const patience = 90 * time.Second

// browser is a headless Chromium with one tab.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// newBrowser fails the test at its end if a script threw, or a page broke its security policy.
func newBrowser(t *testing.T, more ...chromedp.ExecAllocatorOption) browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("this test needs chromium on PATH")
	}
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]), chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1360, 860),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(patience))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, endBrowser := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	ctx, endTab := chromedp.NewContext(allocator)
	messages, ended := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(ended)
		for m, err := range messages {
			if err == nil && (m.Type == chromedp.ConsoleException || strings.Contains(m.Text, "Content Security Policy")) {
				t.Errorf("the browser says: %s", m.Text)
			}
		}
	}()
	t.Cleanup(func() { endTab(); endBrowser(); <-ended })
	return browser{t, ctx}
}

func run[T any](b browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func (b browser) open(address string) {
	b.t.Helper()
	run(b, chromedp.Navigate(address))
}

// until waits for an expression to hold, through any loads of the page.
func (b browser) until(format string, args ...any) {
	b.t.Helper()
	condition := fmt.Sprintf(format, args...)
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(25 * time.Millisecond) {
		if holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("!!("+condition+")")); holds {
			return
		}
	}
	b.t.Fatalf("this never held: %s\nThe page says:\n%s", condition, run(b, chromedp.Evaluate[string]("document.body.innerText")))
}

func (b browser) sees(selector, text string) {
	b.t.Helper()
	b.until("document.querySelector(%q).checkVisibility() && document.querySelector(%[1]q).innerText.includes(%q)", selector, text)
}

func (b browser) assert(condition string) {
	b.t.Helper()
	if !run(b, chromedp.Evaluate[bool]("!!("+condition+")")) {
		b.t.Errorf("this does not hold: %s", condition)
	}
}

// keys gives an element the focus and types. Everything in these tests is done by keyboard.
func (b browser) keys(selector, keys string) {
	b.t.Helper()
	b.until("document.readyState === 'complete' && (document.querySelector(%q).focus(), document.activeElement.matches(%[1]q))", selector)
	run(b, chromedp.KeyEvent(keys))
}

const enter = "\r"

func (b browser) follow(href string) {
	b.t.Helper()
	b.keys(fmt.Sprintf("a[href=%q]", href), enter)
	b.until("location.pathname + location.search === %q", href)
}

func (b browser) signIn(address, secret string) {
	b.t.Helper()
	b.open(address)
	b.keys("[name=token]", secret+enter)
	b.sees("#pulse", "Live")
}
