package deploy

import (
	"crypto/rand"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// standIns are build arguments that name the images which .ci/stand-ins makes, in place of those from a registry.
var standIns = []string{"--build-arg=BASE_IMAGE=" + debianStandIn, "--build-arg=GO_IMAGE=berth-stand-in/golang"}

const debianStandIn = "berth-stand-in/debian"

// dockerEnv keeps the developer's choice of engine. It picks the classic builder, which needs no plugin.
func dockerEnv(env ...string) []string {
	chosen := slices.DeleteFunc(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, "DOCKER_") && !strings.HasPrefix(v, "HOME=") })
	return slices.Concat(chosen, []string{"DOCKER_BUILDKIT=0"}, env)
}

func docker(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	return command(t, dockerEnv(), "docker", args...)
}

// uniqueName keeps apart the images, containers and networks of tests that share an engine.
func uniqueName() string { return "berth-test-" + strings.ToLower(rand.Text()[:8]) }

// buildImage returns the name of an image that is removed when the test ends.
func buildImage(t *testing.T, dockerfile string, args ...string) string {
	t.Helper()
	name := uniqueName()
	build := docker(t, append([]string{"build", "--force-rm", "--network=none", "--tag=" + name}, args...)...)
	build.Stdin = strings.NewReader(dockerfile)
	succeeds(t, build)
	t.Cleanup(func() { removeImage(t, name) })
	return name
}

// removeImage tries again, because the engine fails a removal that overlaps another.
func removeImage(t *testing.T, name string) {
	eventually(t, "the image "+name+" is removed", func() bool { return docker(t, "image", "rm", "--force", name).Run() == nil })
}

func TestTheImageOnADockerEngine(t *testing.T) {
	t.Parallel()
	if docker(t, "info").Run() != nil {
		t.Skip("this test runs containers, and no Docker engine answers")
	}
	if docker(t, "image", "inspect", debianStandIn).Run() != nil {
		t.Skip("this test builds on local stand-ins for the base images: make them with .ci/stand-ins")
	}
	succeeds(t, exec.Command("../.ci/stand-ins")) // go.mod may have changed since
	// Each stage gets a name, so that its layers are removed with it.
	var image string
	for _, stage := range []string{"build", "etcd", "berth"} {
		image = buildImage(t, "", append(standIns, "--target="+stage, "..")...)
	}
	t.Run("Compose loses nothing to a kill or a partition", composeLosesNothing)
	t.Run("systemd runs a replica from the unit", func(t *testing.T) { systemdRunsAReplica(t, image) })
}
