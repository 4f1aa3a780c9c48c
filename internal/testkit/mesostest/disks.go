package mesostest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// resourcesFlag returns the value of an agent's --resources. Only its JSON form can name a disk's source.
func (c *Cluster) resourcesFlag(a *Agent) string {
	if c.options.PathDisk == 0 && c.options.MountDisk == 0 {
		return fmt.Sprintf("%s;ports:[%d-%d]", c.options.Resources, a.FirstPort, a.LastPort)
	}
	scalar := func(name string, value float64) object {
		return object{"name": name, "type": "SCALAR", "scalar": object{"value": value}}
	}
	list := []object{{"name": "ports", "type": "RANGES", "ranges": object{"range": []object{{"begin": a.FirstPort, "end": a.LastPort}}}}}
	for item := range strings.SplitSeq(c.options.Resources, ";") {
		name, text, _ := strings.Cut(item, ":")
		value, err := strconv.ParseFloat(text, 64)
		c.check(err)
		list = append(list, scalar(name, value))
	}
	for kind, size := range map[string]int{"path": c.options.PathDisk, "mount": c.options.MountDisk} {
		if size == 0 {
			continue
		}
		root := a.DiskRoot(kind)
		if c.check(os.MkdirAll(root, 0o755)); kind == "mount" {
			run(c.t, "mount", "-t", "tmpfs", "-o", fmt.Sprintf("mode=755,size=%dm", size), "mesostest", root)
		}
		disk := scalar("disk", float64(size))
		disk["disk"] = object{"source": object{"type": strings.ToUpper(kind), kind: object{"root": root}}}
		list = append(list, disk)
	}
	return string(c.marshal(list))
}

// DiskRoot returns the directory of the agent's "path" or "mount" disk. Its root disk is "work".
func (a *Agent) DiskRoot(kind string) string { return filepath.Join(a.dir, kind) }
