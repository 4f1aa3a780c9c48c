package job

import (
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

func checkFetch(files []Fetch) *Error {
	for i, f := range files {
		if err := f.check(); err != nil {
			return err.at("fetch", i)
		}
	}
	return nil
}

func (f Fetch) check() *Error {
	_, rest, _ := strings.Cut(f.URI, "://")
	_, path, _ := strings.Cut(rest, "/")
	switch {
	case f.URI == "" || f.URI != strings.TrimSpace(f.URI) || strings.ContainsFunc(f.URI, unicode.IsControl):
		return invalid("uri", "is required, without control characters or spaces around it")
	case strings.ContainsAny(f.URI, `'\`):
		return invalid("uri", `Mesos fetches no URI that holds ' or \; in a URL, write %%27 or %%5C`)
	case f.isURL() && path == "":
		return invalid("uri", "Mesos fetches no URI without a path")
	case f.isURL() && f.Output == "" && strings.HasSuffix(f.URI, "/") && f.OutputName() == "":
		return invalid("output", "is required, since the URI does not end in a file's name")
	}
	return insideSandbox("output", f.Output)
}

// uriCredential matches a URI's login (group 2), and its query (group 5), which is where a signed URL has its key.
var uriCredential = regexp.MustCompile(`(://)([^/]+)(@)|(\?)(.+)`)

// Credentials returns the parts of the URI that may be secret.
func (f Fetch) Credentials() (parts []string) {
	for _, match := range uriCredential.FindAllStringSubmatch(f.URI, -1) {
		parts = append(parts, match[2]+match[5])
	}
	return parts
}

func (f Fetch) isURL() bool {
	return strings.HasPrefix(f.URI, "http://") || strings.HasPrefix(f.URI, "https://")
}

// OutputName returns the name that the agent must be told for the file, or "" if it finds the right one itself.
// It would take a URL's query for a part of the name, and so also not see that the file is an archive.
func (f Fetch) OutputName() string {
	end := strings.IndexAny(f.URI, "?#")
	if f.Output != "" || end < 0 || !f.isURL() {
		return f.Output
	}
	if name := f.URI[strings.LastIndex(f.URI[:end], "/")+1 : end]; filepath.IsLocal(name) {
		return name
	}
	return ""
}

func insideSandbox(field, path string) *Error {
	if path != "" && !filepath.IsLocal(path) {
		return invalid(field, "%.100q must be a relative path that stays inside the sandbox", path)
	}
	return nil
}
