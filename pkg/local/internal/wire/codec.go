// Package wire reads calls and writes replies and event streams the way a Mesos master or agent does.
package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Encoding is a media type that Mesos speaks.
type Encoding string

// The two encodings.
const (
	JSON     Encoding = "application/json"
	Protobuf Encoding = "application/x-protobuf"
)

const maxCall = 64 << 20

// Message is any message of mesospb.
type Message interface {
	proto.Message
	SizeVT() int
	MarshalVT() ([]byte, error)
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVT([]byte) error
}

// Refusal is an error with its HTTP status.
type Refusal struct {
	Status int
	Text   string
}

func (r *Refusal) Error() string { return r.Text }

// Refuse returns a Refusal.
func Refuse(status int, format string, args ...any) error {
	return &Refusal{status, fmt.Sprintf(format, args...)}
}

// Invalid returns a Refusal with status 400. Its text is for the wire, so it is worded as Mesos words it.
func Invalid(format string, args ...any) error { return Refuse(http.StatusBadRequest, format, args...) }

// WriteError answers with err's text, and status 400 unless it is a Refusal.
func WriteError(w http.ResponseWriter, err error) {
	status := http.StatusBadRequest
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		status = refusal.Status
	}
	http.Error(w, err.Error(), status)
}

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// ReadCall decodes the request's body.
func ReadCall(w http.ResponseWriter, r *http.Request, call Message) error {
	encoding := Encoding(r.Header.Get("Content-Type"))
	if encoding == "" {
		return Invalid("Expecting 'Content-Type' to be present")
	}
	if encoding != JSON && encoding != Protobuf {
		return Refuse(http.StatusUnsupportedMediaType, "Expecting 'Content-Type' of %s or %s", JSON, Protobuf)
	}
	body := bodies.Get().(*bytes.Buffer)
	defer bodies.Put(body)
	body.Reset()
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxCall)); err != nil {
		return Invalid("Failed to read a body of at most %d bytes: %v", maxCall, err)
	}
	if encoding == JSON {
		return decodeJSON(body.Bytes(), call)
	}
	if err := call.UnmarshalVT(body.Bytes()); err != nil {
		return Invalid("Failed to parse body into Call protobuf: %v", err)
	}
	return nil
}

func decodeJSON(body []byte, call Message) error {
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return Invalid("Failed to parse body into JSON: %v", err)
	}
	err := narrow(tree)
	if err == nil {
		body, _ = json.Marshal(tree) // it was just decoded
		err = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, call)
	}
	if err != nil {
		return Invalid("Failed to convert JSON into Call protobuf: %v", err)
	}
	return nil
}

// narrow takes away what protojson understands and Mesos does not: camelCase keys, and types given by number.
func narrow(tree any) (err error) {
	switch node := tree.(type) {
	case []any:
		for _, item := range node {
			err = errors.Join(err, narrow(item))
		}
	case map[string]any:
		if _, numeric := node["type"].(json.Number); numeric {
			return Invalid("Not expecting a JSON number for field 'type'")
		}
		for key, value := range node {
			if key != strings.ToLower(key) {
				delete(node, key)
			} else {
				err = errors.Join(err, narrow(value))
			}
		}
	}
	return err
}

// Negotiate picks the encoding of the answer.
func Negotiate(r *http.Request) (Encoding, error) {
	accept := r.Header.Get("Accept")
	switch {
	case accept == "" || strings.Contains(accept, string(JSON)) || strings.Contains(accept, "/*"):
		return JSON, nil
	case strings.Contains(accept, string(Protobuf)):
		return Protobuf, nil
	}
	return "", Refuse(http.StatusNotAcceptable, "Expecting 'Accept' to allow '%s' or '%s'", Protobuf, JSON)
}

// quotedInteger finds the 64-bit fields, which protojson writes as strings and Mesos as numbers.
var quotedInteger = regexp.MustCompile(`([{,] ?"(?:begin|end|nanoseconds|size)": ?)"(-?\d+)"`)

func (e Encoding) marshal(m Message) ([]byte, error) {
	if e == Protobuf {
		return m.MarshalVT()
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m)
	return quotedInteger.ReplaceAll(text, []byte("$1$2")), err
}

// Reply answers with one message.
func Reply(w http.ResponseWriter, r *http.Request, m Message) error {
	encoding, err := Negotiate(r)
	if err != nil {
		return err
	}
	body, err := encoding.marshal(m)
	if err != nil {
		return Refuse(http.StatusInternalServerError, "Failed to encode the response: %v", err)
	}
	w.Header().Set("Content-Type", string(encoding))
	_, _ = w.Write(body) // a caller that has left needs no answer
	return nil
}
