package state

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A version is stored as a head: the number of its parts, then its JSON if there are none.
// A large one is compressed and cut into parts, which sort before the head.
const (
	maxPlainBytes = 16 << 10
	partBytes     = 512 << 10
)

var compressor = sync.OnceValue(func() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1)) // it cannot fail with these options
	return e
})

// NewVersion completes a version with its stages and stored form.
func NewVersion(v Version) *Version {
	v.Spec = v.Spec.Sealed()
	v.Stages = v.Spec.Stages()
	data := mustJSON(&v)
	if len(data) <= maxPlainBytes {
		v.parts, v.pieces = 0, [][]byte{append([]byte{0}, data...)}
		return &v
	}
	parts := slices.Collect(slices.Chunk(compressor().EncodeAll(data, nil), partBytes))
	v.parts = len(parts)
	v.pieces = append([][]byte{binary.AppendUvarint(nil, uint64(v.parts))}, parts...)
	return &v
}

func (v *Version) partKey(i int) string {
	return fmt.Sprintf("version/%s/%d/part-%d", v.Job, v.Number, i)
}

func (v *Version) decode(head []byte, s *State) error {
	parts, size := binary.Uvarint(head)
	if size <= 0 {
		return errors.New("its head is cut short")
	}
	data := head[size:]
	if parts > 0 {
		var packed []byte
		for i := range parts {
			part, ok := s.parts.Delete(v.partKey(int(i)))
			if !ok {
				return fmt.Errorf("part %d of %d is missing", i+1, parts)
			}
			packed = append(packed, part...)
		}
		var err error
		if data, err = decompress(packed); err != nil {
			return err
		}
	}
	if err := json.Unmarshal(data, v); err != nil {
		return err
	}
	if v.Spec == nil {
		return errors.New("it holds no spec")
	}
	v.Spec = v.Spec.Sealed()
	v.parts, v.Stages = int(parts), v.Spec.Stages()
	return nil
}
