package local

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const maxRead = 64 << 10 // a Mesos agent gives 16 pages at a time

func (c *Cluster) answerReadFile(a *agent, r *http.Request, call *pb.AgentCall_ReadFile) (*pb.AgentResponse, error) {
	if !c.mayReadSandbox(a, r) {
		return nil, wire.Refuse(http.StatusForbidden, "403 Forbidden.")
	}
	length := uint64(maxRead)
	if call.Length != nil {
		length = call.GetLength()
	}
	data, size, err := a.readFile(call.GetPath(), call.GetOffset(), length)
	return &pb.AgentResponse{Type: pb.AgentResponse_READ_FILE.Enum(), ReadFile: &pb.AgentResponse_ReadFile{Size: &size, Data: data}}, err
}

// serveFilesRead takes an absent number, or -1, to mean the file's end for offset and no limit for length.
func (a *agent) serveFilesRead(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	var numbers [2]uint64
	for i, name := range []string{"offset", "length"} {
		n, err := strconv.ParseInt(cmp.Or(query.Get(name), "-1"), 10, 64)
		if err != nil || n < -1 {
			return wire.Invalid("Failed to parse %s %q", name, query.Get(name))
		}
		numbers[i] = uint64(n)
	}
	data, size, err := a.readFile(query.Get("path"), numbers[0], numbers[1])
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", string(wire.JSON))
	return json.NewEncoder(w).Encode(map[string]any{"data": string(data), "offset": min(numbers[0], size)})
}

// readFile reads below the agent's directory, and follows no link out of it.
func (a *agent) readFile(path string, offset, length uint64) (data []byte, size uint64, err error) {
	notFound := wire.Refuse(http.StatusNotFound, "No such file in a sandbox")
	root, err := os.OpenRoot(a.dir)
	if err != nil {
		return nil, 0, notFound
	}
	defer root.Close()
	file, err := root.OpenFile(strings.TrimLeft(strings.TrimPrefix(path, a.dir), "/"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, notFound
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0, wire.Invalid("Cannot read anything but a regular file")
	}
	size = uint64(info.Size())
	offset = min(offset, size)
	data, err = io.ReadAll(io.NewSectionReader(file, int64(offset), int64(min(length, maxRead, size-offset))))
	return data, size, err
}
