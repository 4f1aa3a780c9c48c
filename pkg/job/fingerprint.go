package job

import (
	"encoding/binary"
	"hash/maphash"
	"reflect"
	"unsafe"
)

// Fingerprint stands for a value of any size: but for a chance of 2^-128, two are equal only if their values are. Its seeds are random,
// so that nobody can aim at a collision. It therefore means nothing to another process, and must not be stored or decide an order.
type Fingerprint [2]uint64

var seeds = [...]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func fingerprintOf(data []byte) Fingerprint {
	return Fingerprint{maphash.Bytes(seeds[0], data), maphash.Bytes(seeds[1], data)}
}

func (f Fingerprint) append(b []byte) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, f[0]), f[1])
}

const (
	// Shorter texts and lists are read again in less time than it takes to look them up.
	shortText, shortList = 128, 4
	// chunkBytes is how much of a list's encoding is held before it is hashed.
	chunkBytes = 4 << 10
)

// hasher fingerprints the parts of one spec. It reads a text, list or map once, however many steps share it.
// It knows them by address, so they must stay unchanged while it is in use. It keeps them alive, so that no address is used again.
type hasher struct {
	known  map[identity]Fingerprint
	buffer []byte // the encodings of the values that are being hashed, the innermost last
}

type identity struct {
	address unsafe.Pointer
	length  int
}

// sum returns the fingerprint of the values that these point to.
func (h *hasher) sum(pointers ...any) Fingerprint {
	for _, p := range pointers {
		h.write(reflect.ValueOf(p))
	}
	return h.take(0)
}

// take removes the end of the buffer, and returns its fingerprint.
func (h *hasher) take(start int) Fingerprint {
	sum := fingerprintOf(h.buffer[start:])
	h.buffer = h.buffer[:start]
	return sum
}

func (h *hasher) writeNumber(n int64) { h.buffer = binary.AppendVarint(h.buffer, n) }

// write encodes a value so that no other of its type has the same encoding, or one that starts with it.
func (h *hasher) write(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanInterface() { // the unexported ones are derived from the others
				h.write(field)
			}
		}
	case kind == reflect.String, kind == reflect.Slice, kind == reflect.Map:
		h.writeSized(v)
	case v.CanInt():
		h.writeNumber(v.Int())
	case v.CanUint():
		h.writeNumber(int64(v.Uint()))
	case v.IsZero():
		h.writeNumber(0)
	case kind == reflect.Bool:
		h.writeNumber(1)
	default:
		h.writeNumber(1)
		h.write(v.Elem())
	}
}

func (h *hasher) writeSized(v reflect.Value) {
	length := v.Len()
	h.writeNumber(int64(length))
	switch kind := v.Kind(); {
	case length == 0:
	case kind == reflect.String && length <= shortText, kind == reflect.Slice && length <= shortList:
		h.writeContent(v)
	default:
		id := identity{v.UnsafePointer(), length}
		sum, known := h.known[id]
		if !known {
			start := len(h.buffer)
			h.writeContent(v)
			sum = h.take(start)
			if h.known == nil {
				h.known = map[identity]Fingerprint{}
			}
			h.known[id] = sum
		}
		h.buffer = sum.append(h.buffer)
	}
}

func (h *hasher) writeContent(v reflect.Value) {
	start := len(h.buffer)
	switch v.Kind() {
	case reflect.String:
		h.buffer = append(h.buffer, v.String()...)
	case reflect.Slice:
		for i := range v.Len() {
			if h.write(v.Index(i)); len(h.buffer)-start > chunkBytes {
				sum := h.take(start)
				h.buffer = sum.append(h.buffer)
			}
		}
	default:
		var total Fingerprint // a sum does not depend on the order of the entries
		var entry [2]string
		texts := reflect.ValueOf(&entry).Elem()
		for entry[0], entry[1] = range v.Interface().(map[string]string) {
			h.writeSized(texts.Index(0))
			h.writeSized(texts.Index(1))
			sum := h.take(start)
			total = Fingerprint{total[0] + sum[0], total[1] + sum[1]}
		}
		h.buffer = total.append(h.buffer)
	}
}
