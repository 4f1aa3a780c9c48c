package server

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth-scheduler/berth/internal/base/document"
	"github.com/berth-scheduler/berth/internal/base/spelling"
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
			if err := l.readVariable(name, value); err != nil {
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

func fileName(flag string) string { return strings.ReplaceAll(flag, "-", "_") }
func envName(flag string) string  { return EnvPrefix + strings.ToUpper(fileName(flag)) }

type loader struct{ flags, known *pflag.FlagSet }

// find returns the setting that a name stands for, however it is spelled. spell writes a name as this source does.
func (l loader) find(name string, spell func(string) string) (found *pflag.Flag, _ error) {
	var names []string
	l.known.VisitAll(func(f *pflag.Flag) {
		if names = append(names, f.Name); spelling.Key(f.Name) == spelling.Key(name) {
			found = f
		}
	})
	if found != nil {
		return found, nil
	}
	if near := spelling.Nearest(name, names); near != "" {
		return nil, fmt.Errorf("there is no such setting; the nearest is %s", spell(near))
	}
	return nil, errors.New("there is no such setting; `berth server --help` lists them")
}

// set gives a setting its value unless a stronger source has.
func (l loader) set(name, value string) error {
	flag := l.flags.Lookup(name)
	if flag == nil || flag.Changed {
		return nil
	}
	if err := flag.Value.Set(value); err != nil {
		return err
	}
	flag.Changed = true
	return nil
}

func (l loader) readVariable(name, value string) error {
	setting, err := l.find(name, envName)
	if err != nil {
		return err
	}
	return l.set(setting.Name, value)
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
	if spelling.IsExtension(entry.Key) {
		return nil
	}
	setting, err := l.find(entry.Key, fileName)
	if err != nil {
		return err
	}
	name := setting.Name
	if line, repeated := lines[name]; repeated {
		return fmt.Errorf("line %d sets it too", line)
	}
	lines[name] = entry.Line
	if name == configFlag {
		return errors.New("a settings file cannot name another")
	}
	if entry.Kind == document.Null {
		return nil
	}
	values := []document.Node{entry}
	if entry.Kind == document.List {
		values = entry.Children
	}
	if _, isList := setting.Value.(pflag.SliceValue); !isList && len(values) != 1 {
		return fmt.Errorf("it takes one value, and the list has %d", len(values))
	}
	texts := make([]string, len(values))
	for i, value := range values {
		if value.Kind != document.Scalar {
			return fmt.Errorf("it holds %s, where a single value or a list of them belongs", value.Kind)
		}
		texts[i] = value.Text
	}
	return l.set(name, strings.Join(texts, ","))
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
