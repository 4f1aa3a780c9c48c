// Package marathon turns Marathon's app and group definitions into jobs, with Marathon's defaults
// and meanings. Nothing is dropped in silence: a field is carried over, has no effect, or is reported.
package marathon

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/document"
	"github.com/berth-scheduler/berth/pkg/job"
)

// Options steer an import.
type Options struct {
	// AllowLossy lets the import succeed without the fields that a job cannot express.
	AllowLossy bool
	// RackAttribute is the agent attribute that names racks. If it is empty, "rack" and "rack_id" both do.
	RackAttribute string
}

// File is one JSON file to import.
type File struct {
	Name string
	Data []byte
}

// Finding is a remark on one field of the input.
type Finding struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line"`
	App     string `json:"app,omitempty"`
	Field   string `json:"field"` // its path from the top of the file
	Message string `json:"message"`
}

// Error writes the finding on one line.
func (f Finding) Error() string {
	text := fmt.Sprintf("line %d: ", f.Line)
	if f.File != "" {
		text = f.File + ": " + text
	}
	if f.App != "" {
		text += fmt.Sprintf("app %.110q: ", f.App)
	}
	if f.Field != "" {
		text += f.Field + ": "
	}
	return text + f.Message
}

// LossError refuses an import that would leave fields behind.
type LossError struct{ Lost []Finding }

func (e *LossError) Error() string {
	lines := []string{"these fields cannot be carried over (--allow-lossy imports the rest):"}
	for _, f := range e.Lost {
		lines = append(lines, f.Error())
	}
	return strings.Join(lines, "\n  ")
}

// Result is a finished import.
type Result struct {
	Jobs  []*job.Spec // normalized, in the order of the input
	Lost  []Finding   // empty unless AllowLossy is set
	Notes []Finding   // what was carried over but deserves a look
}

// YAML returns one job file with a document for each job.
func (r *Result) YAML() ([]byte, error) {
	documents, err := r.each((*job.Spec).YAML)
	return bytes.Join(documents, []byte("---\n")), err
}

// JSON returns one job file: the job if there is one, otherwise a list.
func (r *Result) JSON() ([]byte, error) {
	documents, err := r.each((*job.Spec).JSON)
	if err != nil {
		return nil, err
	}
	if len(documents) == 1 {
		return documents[0], nil
	}
	var out bytes.Buffer
	err = json.Indent(&out, fmt.Appendf(nil, "[%s]\n", bytes.Join(documents, []byte(","))), "", "  ")
	return out.Bytes(), err
}

func (r *Result) each(format func(*job.Spec) ([]byte, error)) ([][]byte, error) {
	documents := make([][]byte, len(r.Jobs))
	for i, spec := range r.Jobs {
		var err error
		if documents[i], err = format(spec); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

// Import converts files, whose jobs must all get different names. Each holds an app, a group, a list of them,
// or an answer of Marathon's API. The error is a Finding if the input is wrong, and a *LossError if AllowLossy would get past it.
func Import(files []File, options Options) (*Result, error) {
	im := &importer{options: options, owners: map[string]Finding{}, patterns: expander{budget: freePatternBytes}}
	for _, file := range files {
		if err := im.file(file); err != nil {
			return nil, err
		}
	}
	if len(im.result.Lost) > 0 && !options.AllowLossy {
		return nil, &LossError{im.result.Lost}
	}
	if len(im.result.Jobs) == 0 {
		return nil, errors.New("no app found")
	}
	return &im.result, nil
}

type importer struct {
	options  Options
	result   Result
	owners   map[string]Finding // where each job name was taken
	patterns expander
	fileName string
	appID    string // of the app that is being read
	err      error  // the first fault; reading carries on with defaults, so that callers need not check
}

func (im *importer) file(file File) error {
	nodes, err := document.ReadJSON(file.Data)
	if err == nil && len(nodes) == 0 {
		err = errors.New("no app found: the file is empty")
	}
	if err != nil && file.Name != "" {
		return fmt.Errorf("%s: %w", file.Name, err)
	} else if err != nil {
		return err
	}
	im.fileName = file.Name
	im.patterns.budget += patternBytesPerByte * len(file.Data)
	for i := range nodes {
		top := value{im: im, node: &nodes[i], line: nodes[i].Line}
		definitions := []value{top}
		if top.node.Kind == document.List {
			definitions = top.list()
		}
		for _, v := range definitions {
			im.definition(v.object())
		}
	}
	return im.err
}

func (im *importer) definition(o *object) {
	switch {
	case o.get("app").present():
		im.app(o.get("app").object(), "/")
		o.finish()
	case o.has("apps") || o.has("groups") || o.has("pods"):
		im.group(o, "/")
	case o.has("containers"):
		o.get("containers").lose("a pod cannot be imported; describe each container as a job")
	default:
		im.app(o, "/")
	}
}

// maxGroupID bounds what each of a group's apps repeats. It is far above the length of a job's name.
const maxGroupID = 255

func (im *importer) group(o *object, parent string) {
	id := resolve(parent, o.get("id").text())
	if len(id) > maxGroupID {
		o.get("id").fail("the group's path is %d bytes long, more than the limit of %d", len(id), maxGroupID)
		return
	}
	for _, v := range o.get("apps").list() {
		im.app(v.object(), id)
	}
	for _, v := range o.get("groups").list() {
		im.group(v.object(), id)
	}
	o.get("pods").loseIfSet("pods cannot be imported; describe each container as a job")
	o.get("dependencies").loseIfSet(noDependencies)
	o.get("enforceRole").loseIfSet("a group's role is not passed on; set role in each job")
	o.ignore("version", "versionInfo")
	o.finish()
}

const noDependencies = "services start independently of each other; run their files in order with --wait"

// resolve returns the absolute form of an ID that may be relative to its group.
func resolve(group, id string) string {
	if path.IsAbs(id) {
		return path.Clean(id)
	}
	return path.Join(group, id)
}
