package recordio_test

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/internal/testkit/cost"
	"github.com/berth-scheduler/berth/pkg/mesos/recordio"
)

func TestRecordsSurviveAStreamThatArrivesByteByByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "records")
		var stream bytes.Buffer
		for _, record := range records {
			if err := recordio.Write(&stream, record); err != nil {
				t.Fatal(err)
			}
		}
		reader := recordio.NewReader(iotest.OneByteReader(&stream), 1<<20)
		for _, want := range records {
			if got, err := reader.Next(); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("got %q, %v; want %q", got, err, want)
			}
		}
		if _, err := reader.Next(); !errors.Is(err, io.EOF) {
			t.Fatalf("at the end: %v", err)
		}
	})
}

func TestARecordAtTheLimitIsReadWhole(t *testing.T) {
	want := bytes.Repeat([]byte("0123456"), 100_000)
	reader := recordio.NewReader(bytes.NewReader(recordio.Append(nil, want)), len(want))
	if got, err := reader.Next(); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes, %v", len(got), err)
	}
}

func TestBrokenStreamsNameTheCause(t *testing.T) {
	for stream, want := range map[string]error{
		"\n":                     recordio.ErrMalformed,
		"-1\n":                   recordio.ErrMalformed,
		"<html>":                 recordio.ErrMalformed,
		"99999999999999999999\n": recordio.ErrMalformed,
		"11\nhello world":        recordio.ErrTooLarge,
		"5":                      io.ErrUnexpectedEOF,
		"5\n":                    io.ErrUnexpectedEOF,
		"5\nabc":                 io.ErrUnexpectedEOF,
	} {
		if _, err := recordio.NewReader(strings.NewReader(stream), 10).Next(); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", stream, err, want)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("3\nabc0\n2\nxy"))
	f.Add([]byte("007\nabcdefg999999999999999999\n"))
	f.Add([]byte("999999999\nshort"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var records [][]byte
		cost.Limit{PerByte: 100}.Check(t, len(stream), func() {
			reader := recordio.NewReader(bytes.NewReader(stream), 1<<30)
			for record, err := reader.Next(); err == nil; record, err = reader.Next() {
				records = append(records, bytes.Clone(record))
			}
		})
		for _, record := range records {
			header, rest, _ := bytes.Cut(stream, []byte("\n"))
			if size, err := strconv.Atoi(string(header)); err != nil || size != len(record) || !bytes.HasPrefix(rest, record) {
				t.Fatalf("record %q does not start %q", record, stream)
			}
			stream = rest[len(record):]
			if again, err := recordio.NewReader(bytes.NewReader(recordio.Append(nil, record)), len(record)).Next(); err != nil || !bytes.Equal(again, record) {
				t.Fatalf("%q is written and read as %q, %v", record, again, err)
			}
		}
	})
}
