// Package recordio frames the event streams of Mesos: each record is its length in decimal, a newline, and its bytes.
package recordio

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
)

// Errors that a Reader wraps. After any error the stream cannot be read further.
var (
	ErrMalformed = errors.New("malformed record header")
	ErrTooLarge  = errors.New("record too large")
)

const (
	bufferSize = 64 << 10
	maxDigits  = 18 // the most that cannot overflow an int64
)

// Reader splits a stream into records.
type Reader struct {
	in     *bufio.Reader
	limit  int
	record []byte
}

// NewReader returns a Reader that refuses records of more than limit bytes.
func NewReader(in io.Reader, limit int) *Reader {
	return &Reader{in: bufio.NewReaderSize(in, bufferSize), limit: limit}
}

// Next returns the next record, which is valid until the following call. It returns io.EOF if the stream ends between
// records, and io.ErrUnexpectedEOF if it ends inside one.
func (r *Reader) Next() ([]byte, error) {
	size, err := r.header()
	if err != nil {
		return nil, err
	}
	// The buffer grows as bytes arrive, so a false length costs no memory.
	r.record = r.record[:0]
	for len(r.record) < size {
		have := len(r.record)
		step := min(size-have, max(have, bufferSize))
		r.record = slices.Grow(r.record, step)[:have+step]
		if _, err := io.ReadFull(r.in, r.record[have:]); err != nil {
			return nil, truncated(err)
		}
	}
	return r.record, nil
}

// Buffered reports whether more of the stream has already arrived, so that a caller can gather records into batches.
func (r *Reader) Buffered() bool { return r.in.Buffered() > 0 }

func (r *Reader) header() (int, error) {
	var size int64
	for digits := 0; ; digits++ {
		b, err := r.in.ReadByte()
		switch {
		case err != nil && digits == 0:
			return 0, err
		case err != nil:
			return 0, truncated(err)
		case b == '\n' && digits > 0:
			if size > int64(r.limit) {
				return 0, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, r.limit)
			}
			return int(size), nil
		case b < '0' || b > '9':
			return 0, fmt.Errorf("%w: %q in the length", ErrMalformed, b)
		case digits == maxDigits:
			return 0, fmt.Errorf("%w: the length has over %d digits", ErrMalformed, maxDigits)
		}
		size = size*10 + int64(b-'0')
	}
}

func truncated(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// AppendHeader appends the header of a record of the given size, for callers that encode the record in place.
func AppendHeader(stream []byte, size int) []byte {
	return append(strconv.AppendInt(stream, int64(size), 10), '\n')
}

// Append appends one framed record.
func Append(stream, record []byte) []byte {
	return append(AppendHeader(stream, len(record)), record...)
}

// Write writes one framed record with a single call of out.Write.
func Write(out io.Writer, record []byte) error {
	_, err := out.Write(Append(nil, record))
	return err
}
