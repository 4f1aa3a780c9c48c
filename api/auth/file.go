package auth

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/document"
)

const (
	minSecretLength = 16
	// maxNameLength keeps events small, since each names its actor.
	maxNameLength = 255
)

var entryFields = []string{"name", "role", "prefix", "token", "sha256"}

// linePrefix is the only part of a parser's message that is safe to pass on.
var linePrefix = regexp.MustCompile(`^line \d+: `)

// parseFile returns the fixed entries followed by the file's. Its errors quote nothing that could be a secret.
func parseFile(text []byte, fixed []entry) ([]entry, error) {
	documents, err := document.Read(text)
	if err != nil {
		return nil, fmt.Errorf("%snot valid YAML in UTF-8 or UTF-16, or a key is there twice; quote a token that starts with a symbol", linePrefix.FindString(err.Error()))
	}
	if len(documents) != 1 || len(documents[0].Children) != 1 || documents[0].Get("tokens") == nil || documents[0].Children[0].Kind != document.List {
		return nil, errors.New(`it must hold one list, named "tokens", and nothing else`)
	}
	entries := slices.Clone(fixed)
	for _, node := range documents[0].Children[0].Children {
		e, err := parseEntry(node)
		if err == nil {
			err = checkDistinct(e, entries)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", node.Line, err)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func parseEntry(node document.Node) (e entry, err error) {
	fields := map[string]string{}
	for _, field := range node.Children {
		if !slices.Contains(entryFields, field.Key) {
			return e, fmt.Errorf("the field on line %d is not one of %s", field.Line, strings.Join(entryFields, ", "))
		}
		// An empty prefix is more likely a template's unset variable than a wish for every job.
		if fields[field.Key] = strings.TrimSpace(field.Text); field.Kind != document.Scalar || fields[field.Key] == "" {
			return e, fmt.Errorf("%s is empty, or not a single value", field.Key)
		}
	}
	if e.Name, e.Prefix = fields["name"], fields["prefix"]; e.Name == "" {
		return e, errors.New("the entry has no name")
	}
	if max(len(e.Name), len(e.Prefix)) > maxNameLength {
		return e, fmt.Errorf("the name or the prefix is longer than %d bytes", maxNameLength)
	}
	if strings.ContainsAny(e.Prefix, "*? ") {
		return e, fmt.Errorf("the prefix %q must be plain text, without wildcards or spaces", e.Prefix)
	}
	if e.Role, err = parseRole(fields["role"]); err != nil {
		return e, err
	}
	e.digest, err = parseDigest(fields["token"], fields["sha256"])
	return e, err
}

func parseDigest(secret, hashed string) (digest [sha256.Size]byte, err error) {
	switch {
	case (secret == "") == (hashed == ""):
		return digest, errors.New("give either token or sha256")
	case secret == "":
		raw, err := hex.DecodeString(hashed)
		if err != nil || len(raw) != len(digest) {
			return digest, errors.New("sha256 must be 64 hexadecimal digits")
		}
		return [sha256.Size]byte(raw), nil
	case len(secret) < minSecretLength:
		return digest, fmt.Errorf("the token is shorter than %d characters", minSecretLength)
	}
	return sha256.Sum256([]byte(secret)), checkSecret(secret)
}

func checkSecret(secret string) error {
	if strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("a token must be printable ASCII on one line, to fit an HTTP header")
	}
	return nil
}

func checkDistinct(e entry, earlier []entry) error {
	for _, other := range earlier {
		if other.Name == e.Name {
			return fmt.Errorf("another token is named %q", e.Name)
		}
		if other.digest == e.digest {
			return fmt.Errorf("%q has the same secret as %q", e.Name, other.Name)
		}
	}
	return nil
}
