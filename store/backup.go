package store

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// ErrBadBackup means that a file is not a whole, undamaged backup.
var ErrBadBackup = errors.New("not a valid Berth backup")

// BackupInfo describes a backup.
type BackupInfo struct {
	Format int       `json:"format"`
	Taken  time.Time `json:"taken"`
	// Commit is the number of the last commit that the backup holds.
	Commit uint64 `json:"commit"`
	Keys   int    `json:"keys,omitempty"`
	// SHA256 covers every line before the last.
	SHA256 string `json:"sha256,omitempty"`
}

// A backup is gzipped JSON lines: one that begins it, one for each key, and one that ends it.
type backupLine struct {
	Begin *BackupInfo `json:"berth_backup,omitempty"`
	Key   []byte      `json:"key,omitempty"`
	Value []byte      `json:"value,omitempty"`
	End   *BackupInfo `json:"end,omitempty"`
}

// maxBackupLine holds the largest change in base64.
const maxBackupLine = 2 * MaxGroupBytes

// Backup streams the store as of one revision to w. Writers carry on meanwhile.
func (s *Store) Backup(ctx context.Context, w io.Writer) (BackupInfo, error) {
	at, format, err := s.readHead(ctx, 0)
	if err != nil {
		return BackupInfo{}, err
	}
	if at.Number == 0 {
		return BackupInfo{}, fmt.Errorf("there is nothing to back up under the etcd prefix %s", s.etcd.Key(""))
	}
	// Until a newer leader has raised the store's format, an older version can restore the backup.
	info := BackupInfo{Format: cmp.Or(format, Format), Taken: time.Now().UTC().Truncate(time.Second), Commit: at.Number}
	compressed, sum := gzip.NewWriter(w), sha256.New()
	lines := json.NewEncoder(io.MultiWriter(compressed, sum))
	if err := lines.Encode(backupLine{Begin: &info}); err != nil {
		return BackupInfo{}, err
	}
	err = s.scan(ctx, at.Revision, func(changes []Change) error {
		info.Keys += len(changes)
		for _, change := range changes {
			if err := lines.Encode(backupLine{Key: []byte(change.Key), Value: change.Value}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return BackupInfo{}, err
	}
	info.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return info, errors.Join(lines.Encode(backupLine{End: &info}), compressed.Close())
}

// VerifyBackup reads a whole backup and checks it against its checksum. It needs no etcd.
func VerifyBackup(r io.Reader) (BackupInfo, error) {
	return readBackup(r, func(change Change) error { return CheckGroup([]Change{change}) })
}

// readBackup visits each key. Only a nil result proves that they were the right ones.
func readBackup(r io.Reader, visit func(Change) error) (BackupInfo, error) {
	plain, err := gzip.NewReader(r)
	if err != nil {
		return BackupInfo{}, fmt.Errorf("%w: %w", ErrBadBackup, err)
	}
	lines, sum := bufio.NewScanner(plain), sha256.New()
	lines.Buffer(nil, maxBackupLine)
	var info BackupInfo
	for first := true; lines.Scan(); first = false {
		var line backupLine
		if err := json.Unmarshal(lines.Bytes(), &line); err != nil || first != (line.Begin != nil) {
			return BackupInfo{}, fmt.Errorf("%w: it is damaged or cut short after %d keys", ErrBadBackup, info.Keys)
		}
		switch {
		case first:
			info = *line.Begin
			info.Keys = 0 // they are counted, not taken on trust
			err = checkFormat("backup", info.Format)
		case line.End != nil:
			info.SHA256 = hex.EncodeToString(sum.Sum(nil))
			if info.SHA256 != line.End.SHA256 || lines.Scan() || lines.Err() != nil {
				return BackupInfo{}, fmt.Errorf("%w: its checksum does not match", ErrBadBackup)
			}
			return info, nil
		default:
			info.Keys++
			err = visit(put(string(line.Key), line.Value))
		}
		if err != nil {
			return BackupInfo{}, err
		}
		sum.Write(lines.Bytes())
		sum.Write([]byte{'\n'})
	}
	return BackupInfo{}, fmt.Errorf("%w: it is damaged or cut short after %d keys", ErrBadBackup, info.Keys)
}
