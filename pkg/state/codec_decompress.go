package state

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	maxUnpackedBytes = 1 << 30
	maxWindowBytes   = 8 << 20 // twice what the compressor uses
)

// decompress reads a stream, so that memory follows what the data holds. DecodeAll would allocate what its header claims.
func decompress(packed []byte) ([]byte, error) {
	decoder, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindowBytes))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return io.ReadAll(io.LimitReader(decoder, maxUnpackedBytes))
}
