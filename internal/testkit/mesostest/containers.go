package mesostest

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// What a cluster with Options.Containers has.
const (
	// DockerNetwork and CNINetwork are the named networks. The other CNI network is mesos-bridge. The names differ, since
	// ClusterD also joins a Docker container to the CNI network that has the name of its own.
	DockerNetwork, CNINetwork = "backend", "cni-backend"
	// Registry holds the images of PushImage, and demands RegistryLogin.
	Registry = "127.0.0.1:5000"
)

const (
	registryUser, registryPassword = "tester", "not-a-real-password"
	registryPasswordHash           = "$2a$04$Ekxe2BqZnZ4qw8A7hcfV0uFptr.Gm1IYpufIY1qACrLqQM0hob.jW"
	cniPlugins                     = "/usr/lib/cni" // of Debian's package containernetworking-plugins
	cgroups                        = "/sys/fs/cgroup"
)

// RegistryLogin returns a Docker config.json that opens Registry.
func RegistryLogin() string {
	auth := base64.StdEncoding.EncodeToString([]byte(registryUser + ":" + registryPassword))
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, Registry, auth)
}

// Docker runs the docker program against the cluster's own engine, logged in to Registry, and returns its output.
func (c *Cluster) Docker(args ...string) string {
	c.t.Helper()
	return run(c.t, append([]string{"docker", "--config", filepath.Join(c.dir, "login")}, args...)...)
}

// PushImage makes an image of a directory and some lines of a Dockerfile, and puts it in Registry. The engine keeps
// its copy. The result is the image's full name.
func (c *Cluster) PushImage(name, dir string, lines ...string) string {
	c.t.Helper()
	image := Registry + "/" + name
	c.Docker("build", "--tag", image, "--file", c.write("Dockerfile", "FROM scratch\nCOPY . /\n"+strings.Join(lines, "\n")), dir)
	c.Docker("push", image)
	return image
}

func (c *Cluster) startContainerServers() {
	c.t.Helper()
	SkipWithout(c.t, "docker", "dockerd", "docker-registry", "iptables", "tar", "curl", filepath.Join(cniPlugins, "bridge"))
	// Mesos and Docker leave mounts in here, which all go with this one.
	run(c.t, "mount", "-t", "tmpfs", "-o", "mode=755", "mesostest", c.dir)
	c.mounted = true
	c.write("login/config.json", RegistryLogin())

	engine := c.addServer("dockerd", "--config-file", c.write("docker.json", string(c.marshal(object{
		"data-root": filepath.Join(c.dir, "docker"), "cgroup-parent": "/" + c.cgroup("docker"), "bip": "10.201.0.1/24",
	}))))
	engine.ready = func() error { return exec.Command("docker", "--host=unix:///run/docker.sock", "version").Run() }
	registry := c.addServer("docker-registry", "serve", c.write("registry.yml", string(c.marshal(object{
		"version": "0.1", "http": object{"addr": Registry},
		"storage": object{"filesystem": object{"rootdirectory": filepath.Join(c.dir, "registry")}},
		"auth":    object{"htpasswd": object{"realm": "test", "path": c.write("htpasswd", registryUser+":"+registryPasswordHash+"\n")}},
	}))))
	registry.ready = func() error {
		conn, err := net.Dial("tcp", Registry)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	registry.Start()
	engine.Start()
	c.Docker("network", "create", "--subnet=10.202.0.0/24", DockerNetwork)

	for i, name := range []string{"mesos-bridge", CNINetwork} {
		c.write("cni/"+name+".json", string(c.marshal(object{
			"cniVersion": "0.2.0", "name": name, "type": "mesos-cni-port-mapper", "chain": fmt.Sprint("MESOS-PORTS-", i),
			"excludeDevices": []string{fmt.Sprint("cni", i)},
			"delegate": object{"cniVersion": "0.2.0", "type": "bridge", "bridge": fmt.Sprint("cni", i), "isGateway": true, "ipam": object{
				"type": "host-local", "subnet": fmt.Sprintf("10.%d.0.0/24", 203+i), "routes": []object{{"dst": "0.0.0.0/0"}}, "dataDir": "/run/cni-addresses",
			}},
		})))
	}
}

func (c *Cluster) addServer(program string, args ...string) *Daemon {
	path, err := exec.LookPath(program)
	c.check(err)
	return c.addDaemon(program, 0, append([]string{path}, args...))
}

// cgroup names a daemon's root in each hierarchy. Those are the machine's, so the name is the cluster's alone.
func (c *Cluster) cgroup(daemon string) string { return filepath.Base(c.dir) + "-" + daemon }

func (c *Cluster) containerFlags(a *Agent) []string {
	return []string{
		"--containerizers=docker,mesos",
		"--launcher=linux",
		"--isolation=cgroups/cpu,cgroups/mem,disk/du,filesystem/linux,docker/runtime",
		"--cgroups_root=" + c.cgroup(a.Host),
		"--image_providers=docker",
		"--docker_store_dir=" + filepath.Join(c.dir, a.Host, "images"),
		"--network_cni_config_dir=" + filepath.Join(c.dir, "cni"),
		"--network_cni_plugins_dir=" + cniPlugins + ":" + filepath.Join(c.prefix, "libexec", "mesos"),
		"--network_cni_root_dir_persist",
		// The agents share one engine, and would take each other's containers for orphans.
		"--no-docker_kill_orphans",
	}
}

// ownCgroups lists the cgroups that the cluster's daemons have made, children first.
func (c *Cluster) ownCgroups() (dirs []string) {
	unified, _ := filepath.Glob(filepath.Join(cgroups, c.cgroup("*")))
	split, _ := filepath.Glob(filepath.Join(cgroups, "*", c.cgroup("*")))
	for _, root := range slices.Concat(unified, split) {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { // one may go meanwhile
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	slices.Reverse(dirs)
	return dirs
}

// thawCgroups lets SIGKILL reach a container that its agent was destroying.
func (c *Cluster) thawCgroups() {
	for _, dir := range c.ownCgroups() {
		if strings.HasPrefix(dir, filepath.Join(cgroups, "freezer")) {
			_ = os.WriteFile(filepath.Join(dir, "freezer.state"), []byte("THAWED"), 0) // it may have gone
		}
	}
}

// removeCgroups needs every process of the cluster to have ended.
func (c *Cluster) removeCgroups() {
	for _, dir := range c.ownCgroups() {
		if err := os.Remove(dir); err != nil && !os.IsNotExist(err) {
			c.t.Errorf("mesostest: %v", err)
		}
	}
}
