package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/store"
)

func (a *App) backupCommand() *cobra.Command {
	var verify bool
	command := a.client(&cobra.Command{
		Use:   "backup FILE",
		Short: "Save the store to a file, while Berth runs",
		Long: "Save the store as it is at one moment, while Berth runs; - is standard output.\n" +
			"The file appears only once its checksum has been verified. It holds the jobs' env values, and no secrets.",
		Example: "berth backup berth.backup\nberth backup --verify berth.backup",
	}, func(ctx context.Context, s *session, args []string) error {
		path := args[0]
		if path == "-" {
			if s.JSON || s.Out.IsTerminal() {
				return Usagef("a backup is binary: name a file, or redirect the output and leave out --json")
			}
			_, err := s.copyBackup(ctx, s.Out.Out)
			return err
		}
		var info store.BackupInfo
		err := s.During("saving "+path, func() (err error) {
			info, err = s.saveBackup(ctx, path)
			return err
		})
		if err != nil {
			return err
		}
		return s.Emit(info, func() { s.Out.Prosef("Saved and verified %s: %s.", path, DescribeBackup(info)) })
	})
	save := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if verify {
			return a.verifyBackup(args[0])
		}
		return save(command, args)
	}
	command.Flags().BoolVar(&verify, "verify", false, "only check an existing file; this needs no cluster")
	return command
}

// DescribeBackup says what a backup holds.
func DescribeBackup(info store.BackupInfo) string {
	return fmt.Sprintf("%s up to commit %d, taken %s", wording.Count(info.Keys, "record"), info.Commit, moment(info.Taken))
}

func (a *App) verifyBackup(path string) error {
	file, err := open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := store.VerifyBackup(file)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return a.Emit(info, func() { a.Out.Prosef("%s is whole: %s.", path, DescribeBackup(info)) })
}

// saveBackup replaces an earlier file only with a whole backup.
func (s *session) saveBackup(ctx context.Context, path string) (info store.BackupInfo, err error) {
	if existing, err := os.Lstat(path); err == nil && !existing.Mode().IsRegular() {
		return info, fmt.Errorf("%s is not a regular file: name one, or - for standard output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".berth-backup-*")
	if err != nil {
		return info, fmt.Errorf("%s cannot be written: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	info, err = s.copyBackup(ctx, file)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return info, err
	}
	return info, os.Rename(file.Name(), path)
}

// copyBackup verifies the backup on its way.
func (s *session) copyBackup(ctx context.Context, to io.Writer) (info store.BackupInfo, err error) {
	toVerify, copied := io.Pipe()
	verified := make(chan error)
	go func() {
		var err error
		info, err = store.VerifyBackup(toVerify)
		toVerify.CloseWithError(err)
		verified <- err
	}()
	err = s.api.Backup(ctx, io.MultiWriter(to, copied))
	copied.Close()
	err = cmp.Or(err, <-verified)
	return info, err
}
