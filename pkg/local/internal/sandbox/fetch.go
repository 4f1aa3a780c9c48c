package sandbox

import (
	"archive/zip"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

var tarSuffix = regexp.MustCompile(`\.(tar|tgz|tbz2|txz|tar\.(gz|bz2|xz))$`)

// Prepare makes the directory and fetches the URIs into it.
func (b Box) Prepare(ctx context.Context, uris []*pb.CommandInfo_URI) error {
	if err := os.MkdirAll(b.Dir, 0o700); err != nil {
		return err
	}
	for _, uri := range uris {
		if err := b.fetch(ctx, uri); err != nil {
			return fmt.Errorf("failed to fetch '%s': %w", uri.GetValue(), err)
		}
	}
	return nil
}

func (b Box) fetch(ctx context.Context, uri *pb.CommandInfo_URI) error {
	source, base, err := open(ctx, uri.GetValue())
	if err != nil {
		return err
	}
	defer source.Close()
	// A pipe or a device would otherwise hold the copy for ever.
	defer context.AfterFunc(ctx, func() { source.Close() })()
	name := cmp.Or(uri.GetOutputFile(), base)
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%q is not a file name inside the sandbox", name)
	}
	target := filepath.Join(b.Dir, name)
	if uri.GetExecutable() {
		return save(target, source, 0o755)
	}
	if err := save(target, source, 0o644); err != nil || !uri.GetExtract() {
		return err
	}
	return b.unpack(ctx, target)
}

// open returns the content of a URI, and the name that it gives the file.
func open(ctx context.Context, uri string) (io.ReadCloser, string, error) {
	if local := strings.TrimPrefix(uri, "file://"); filepath.IsAbs(local) {
		file, err := os.OpenFile(local, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		return file, filepath.Base(local), err
	}
	if !strings.HasPrefix(uri, "http://") && !strings.HasPrefix(uri, "https://") {
		return nil, "", fmt.Errorf("the local cluster fetches only absolute paths and file, http and https URIs")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, uri, nil)
	if err != nil {
		return nil, "", err
	}
	response, err := fetchClient.Do(request)
	if err != nil {
		return nil, "", err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, "", fmt.Errorf("the server answered %s", response.Status)
	}
	return response.Body, path.Base(uri), nil // Mesos too leaves the query in the name
}

var fetchClient = &http.Client{Transport: &http.Transport{
	Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, DisableCompression: true,
}}

func save(target string, source io.Reader, mode os.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, source)
	// A child that is being forked holds the file open for writing, and until it lets go the file cannot be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return cmp.Or(err, file.Close())
}

func (b Box) unpack(ctx context.Context, file string) error {
	tool := func(argv ...string) error {
		return b.run(ctx, &pb.CommandInfo{Shell: new(false), Value: &argv[0], Arguments: argv})
	}
	switch {
	case tarSuffix.MatchString(file):
		return tool("tar", "-xof", file)
	case strings.HasSuffix(file, ".gz"):
		return tool("gzip", "-df", file)
	case strings.HasSuffix(file, ".zip"):
		archive, err := zip.OpenReader(file)
		if err != nil {
			return err
		}
		defer archive.Close()
		return os.CopyFS(b.Dir, archive)
	}
	return nil
}
