package state

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/berth-scheduler/berth/pkg/job"
)

// A version is stored as a head: the number of its parts, then its JSON. A large spec is left out of that, compressed
// and cut into parts, which sort before the head. In format 1 the parts hold the whole version, and the head no JSON.
const (
	maxPlainBytes = 16 << 10
	partBytes     = 512 << 10
)

var compressor = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1)) // it cannot fail with these options
	return e
})

// Content is a spec with all that is slow to derive from it, so that the leader's loop need not. It never changes,
// and a restart or a rollback shares it with the earlier version.
type Content struct {
	spec   *job.Spec
	parts  [][]byte // nil for a small spec
	memory int64
}

// specOnly is what the parts of a version are read as.
type specOnly struct {
	Spec *job.Spec `json:"spec"`
}

// NewContent prepares a normalized spec.
func NewContent(spec *job.Spec) *Content {
	data := mustJSON(specOnly{spec})
	if len(data) <= maxPlainBytes {
		return contentOf(spec, 0, nil)
	}
	return contentOf(spec, len(data), slices.Collect(slices.Chunk(compressor().EncodeAll(data, nil), partBytes)))
}

// Spec returns the spec.
func (c *Content) Spec() *job.Spec { return c.spec }

// Memory estimates the bytes that a replica needs to hold the content.
func (c *Content) Memory() int64 { return c.memory }

func contentOf(spec *job.Spec, unpackedBytes int, parts [][]byte) *Content {
	const perStep, perInput, perEntry = 1200, 100, 60
	memory := 2*unpackedBytes + perStep*max(len(spec.Steps), 1) + perInput*len(spec.Inputs) + perEntry*spec.CopiedEntries()
	return &Content{spec.Sealed(), parts, int64(memory)}
}

// NewVersion completes a version that has its Content, or else its Spec.
func NewVersion(v Version) *Version {
	if v.Content == nil {
		v.Content = NewContent(v.Spec)
	}
	v.Spec, v.Stages = v.Content.spec, v.Content.spec.Stages()
	return &v
}

func (v *Version) head() []byte {
	stored := *v
	if v.Content.parts != nil {
		stored.Spec = nil
	}
	return append(binary.AppendUvarint(nil, uint64(len(v.Content.parts))), mustJSON(&stored)...)
}

func (v *Version) partKey(i int) string {
	return fmt.Sprintf("version/%s/%d/part-%d", v.Job, v.Number, i)
}

func (v *Version) decode(head []byte, s *State) (err error) {
	count, size := binary.Uvarint(head)
	if size <= 0 {
		return errors.New("its head is cut short")
	}
	var parts [][]byte
	for i := range count {
		part, ok := s.parts.Delete(v.partKey(int(i)))
		if !ok {
			return fmt.Errorf("part %d of %d is missing", i+1, count)
		}
		parts = append(parts, part)
	}
	var unpacked []byte
	if parts != nil {
		if unpacked, err = decompress(slices.Concat(parts...)); err != nil {
			return err
		}
	}
	var large specOnly
	if head = head[size:]; len(head) == 0 {
		err = json.Unmarshal(unpacked, v)
	} else if err = json.Unmarshal(head, v); err == nil && parts != nil {
		err = json.Unmarshal(unpacked, &large)
	}
	if v.Spec = cmp.Or(large.Spec, v.Spec); err != nil || v.Spec == nil {
		return cmp.Or(err, errors.New("it holds no spec"))
	}
	v.Content = contentOf(v.Spec, len(unpacked), parts)
	*v = *NewVersion(*v)
	return nil
}
