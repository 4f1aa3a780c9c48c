package auth

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"

	"github.com/hashicorp/go-hclog"
)

const secret = "0123456789012345678901"

const oneToken = "tokens:\n  - name: ci\n    role: deploy\n    prefix: team-\n    token: " + secret + "\n"

func save(t *testing.T, path, text string) string {
	t.Helper()
	if path == "" {
		path = filepath.Join(t.TempDir(), "tokens.yaml")
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestATokenFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(oneToken)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"plain":        oneToken,
		"CRLF and BOM": "\ufeff" + strings.ReplaceAll(oneToken, "\n", "\r\n"),
		"UTF-16":       string(wide),
		"other case":   strings.Replace(oneToken, "deploy", "Deploy ", 1),
		"JSON":         `{"tokens": [{"name": "ci", "role": "deploy", "prefix": "team-", "token": "` + secret + `"}]}`,
		"a digest":     strings.Replace(oneToken, "token: "+secret, fmt.Sprintf("sha256: %X", sha256.Sum256([]byte(secret))), 1),
	} {
		tokens, err := New("", save(t, "", text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got, _ := tokens.Lookup(secret); got != (Token{"ci", Deploy, "team-"}) {
			t.Errorf("%s: got %+v", name, got)
		}
		for _, wrong := range []string{"", secret[1:], secret + "0", fmt.Sprintf("%x", sha256.Sum256([]byte(secret)))} {
			if _, known := tokens.Lookup(wrong); known {
				t.Errorf("%s: %q was taken", name, wrong)
			}
		}
	}
}

func TestAFaultyTokenFileIsRefusedWithoutQuotingASecret(t *testing.T) {
	edit := func(old, now string) string { return strings.Replace(oneToken, old, now, 1) }
	again := strings.TrimPrefix(oneToken, "tokens:\n")
	for text, want := range map[string]string{
		"":                                 "one list",
		oneToken + "---\n" + oneToken:      "one list",
		oneToken + "prefix: x\n":           "one list",
		edit("prefix", "prefx"):            "line 4 is not one of",
		edit("team-", ""):                  "prefix is empty",
		edit("team-", "[a, b]"):            "prefix is empty, or not a single value",
		edit("team-", "team-*"):            "wildcards",
		edit("deploy", "root"):             "read, deploy, operate, admin",
		edit("deploy", "none"):             "read, deploy, operate, admin",
		edit(secret, "short"):              "shorter than 16",
		edit("token: ", "sha256: "):        "64 hexadecimal",
		edit("token: ", `token: "`):        "line 5: not valid YAML",
		edit("token: ", "token: *"):        "not valid YAML",
		edit("token: "+secret, secret+":"): "is not one of",
		edit("name: ci", "name: admin"):    `another token is named "admin"`,
		oneToken + again:                   `another token is named "ci"`,
		edit("ci", "cd") + again:           `same secret as "cd"`,
	} {
		_, err := New("first", save(t, "", text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestThereMustBeAToken(t *testing.T) {
	for _, file := range []string{"", save(t, "", "tokens: []")} {
		if _, err := New(" \n", file); err == nil || !strings.Contains(err.Error(), "needs a token") {
			t.Errorf("file %q: got %v", file, err)
		}
	}
}

func TestFollowingKeepsTheTokensThroughABadEditAndDropsAWithdrawnOne(t *testing.T) {
	path := save(t, "", oneToken)
	synctest.Test(t, func(t *testing.T) {
		tokens, err := New("first\n", path)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go tokens.Follow(ctx, hclog.NewNullLogger())
		for _, step := range []struct {
			text           string
			valid, problem bool
		}{{"", true, true}, {"tokens: []", false, false}, {oneToken, true, false}} {
			save(t, path, step.text)
			time.Sleep(followEvery)
			synctest.Wait()
			if _, valid := tokens.Lookup(secret); valid != step.valid || (tokens.Problem() != nil) != step.problem {
				t.Errorf("after %q: valid %v, problem %v", step.text, valid, tokens.Problem())
			}
			if admin, _ := tokens.Lookup("first"); admin.Role != Admin {
				t.Errorf("after %q: the admin token is %+v", step.text, admin)
			}
		}
	})
}
