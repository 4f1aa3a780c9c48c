package server

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth-scheduler/berth/internal/base/document"
)

const (
	// EnvPrefix starts the name of every setting in the environment. It differs from the
	// prefix of the clients' and the tasks' variables, so that an unknown name is surely a mistake.
	EnvPrefix = "BERTH_SERVER_"

	configFlag = "config"
)

// Load completes parsed flags from the environment and then from the settings file.
// It passes over settings of the server that flags lacks, and refuses names that the server lacks too.
func Load(flags *pflag.FlagSet, environ []string) error {
	l := loader{flags: flags, known: new(Settings).Flags()}
	for _, entry := range environ {
		variable, value, _ := strings.Cut(entry, "=")
		if name, ours := strings.CutPrefix(variable, EnvPrefix); ours && value != "" {
			if err := l.set(name, value, envName); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
		}
	}
	if path := flags.Lookup(configFlag).Value.String(); path != "" {
		if err := l.readFile(path); err != nil {
			return err
		}
	}
	flags.VisitAll(tidyList)
	return nil
}

// tidyList drops the spaces and empty items that come with lists such as "a, b,".
func tidyList(flag *pflag.Flag) {
	list, ok := flag.Value.(pflag.SliceValue)
	if !ok {
		return
	}
	var items []string
	for _, item := range list.GetSlice() {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	_ = list.Replace(items) // any strings will do
}

func flagName(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }
func fileName(flag string) string { return strings.ReplaceAll(flag, "-", "_") }
func envName(flag string) string  { return EnvPrefix + strings.ToUpper(fileName(flag)) }

type loader struct{ flags, known *pflag.FlagSet }

// set gives a setting its value unless a stronger source has. spell writes a name as this source does.
func (l loader) set(name, value string, spell func(string) string) error {
	name = flagName(name)
	if l.known.Lookup(name) == nil {
		return fmt.Errorf("there is no such setting; the nearest is %s", spell(l.nearest(name)))
	}
	flag := l.flags.Lookup(name)
	if flag == nil || flag.Changed {
		return nil
	}
	if l.flags.Set(name, value) != nil {
		return fmt.Errorf("%q is not a value like %s", value, flag.DefValue)
	}
	return nil
}

func (l loader) nearest(name string) (best string) {
	l.known.VisitAll(func(f *pflag.Flag) {
		if best == "" || levenshtein.ComputeDistance(name, f.Name) < levenshtein.ComputeDistance(name, best) {
			best = f.Name
		}
	})
	return best
}

func (l loader) readFile(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	documents, err := document.Read(data)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	lines := map[string]int{}
	for _, settings := range documents {
		if settings.Kind != document.Map {
			return fmt.Errorf("%s: settings are lines like `listen: 127.0.0.1:7070`", path)
		}
		for _, entry := range settings.Children {
			if err := l.readEntry(entry, lines); err != nil {
				return fmt.Errorf("%s: line %d: %s: %w", path, entry.Line, entry.Key, err)
			}
		}
	}
	return nil
}

// readEntry applies one setting. lines remembers where each was met, however it was spelled.
func (l loader) readEntry(entry document.Node, lines map[string]int) error {
	name := flagName(entry.Key)
	if line, repeated := lines[name]; repeated {
		return fmt.Errorf("line %d sets it too", line)
	}
	lines[name] = entry.Line
	if name == configFlag {
		return errors.New("a settings file cannot name another")
	}
	values := []document.Node{entry}
	if entry.Kind == document.List {
		values = entry.Children
	}
	texts := make([]string, len(values))
	for i, value := range values {
		if value.Kind != document.Scalar {
			return fmt.Errorf("it holds %s, where a single value or a list of them belongs", value.Kind)
		}
		texts[i] = value.Text
	}
	return l.set(name, strings.Join(texts, ","), fileName)
}

// ReadSecret returns the one value that the file named by a flag holds, or nothing if the flag is empty.
func ReadSecret(flag, path string) (string, error) {
	if path == "" {
		return "", nil
	}
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return "", fmt.Errorf("--%s: %w", flag, err)
	}
	secret := strings.TrimSpace(string(data))
	if secret == "" || strings.Contains(secret, "\n") {
		return "", fmt.Errorf("--%s: %s must hold one line, with the secret alone", flag, path)
	}
	return secret, nil
}
