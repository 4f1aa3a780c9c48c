package store

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/cost"
)

// FuzzBackup compresses the lines itself, and can add their checksum, since a fuzzer would get past neither.
func FuzzBackup(f *testing.F) {
	const lines = `{"berth_backup":{"format":2,"taken":"2027-01-01T00:00:00Z","commit":3}}` + "\n" + `{"key":"YQ==","value":"Yg=="}` + "\n" + `{"key":"Yw=="}` + "\n"
	f.Add([]byte(lines), true)
	f.Add([]byte(lines), false)
	f.Add([]byte(lines+`{"end":{"keys":2,"sha256":"00"}}`), false)
	f.Add([]byte(`{"berth_backup":{"format":2,"keys":5}}`+"\n"), true)
	compressor := gzip.NewWriter(nil)
	f.Fuzz(func(t *testing.T, text []byte, complete bool) {
		var file bytes.Buffer
		compressor.Reset(&file)
		_, _ = compressor.Write(text)
		if complete {
			fmt.Fprintf(compressor, `{"end":{"sha256":"%x"}}`+"\n", sha256.Sum256(text))
		}
		_ = compressor.Close()

		var info BackupInfo
		var err error
		visited := 0
		cost.Limit{PerByte: 200}.Check(t, len(text), func() {
			info, err = readBackup(bytes.NewReader(file.Bytes()), func(Change) error { visited++; return nil })
		})
		if err != nil {
			return
		}
		if info.Keys != visited {
			t.Fatalf("it is said to hold %d keys, and holds %d", info.Keys, visited)
		}
		if _, err := VerifyBackup(bytes.NewReader(file.Bytes()[:file.Len()-1])); err == nil {
			t.Fatal("it is valid without its last byte")
		}
	})
}
