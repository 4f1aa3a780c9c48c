package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
)

func TestVolumesAndSidecarsWorkUnderEveryContainerizer(t *testing.T) {
	mesostest.Isolate(t, func(t *testing.T) {
		s := startSite(t, 1, mesostest.Options{UnreachableAfter: time.Hour, PathDisk: 500, MountDisk: 64}, "--roles=data")
		viaMesos := fields{"login": "registry"}
		beside := []fields{{"name": "beside", "command": "exec sleep 3600", "resources": fields{"cpus": 0.1, "mem": 32}}}
		disks := map[string]string{"kept-docker": "mount", "kept-mesos": "path", "kept-group": "root", "kept-host": "mount", "kept-host-group": "path"}
		s.each("kept", map[string]fields{
			"docker": {}, "mesos": {"docker": viaMesos}, "group": {"docker": viaMesos, "sidecars": beside},
			"host": {"image": nil}, "host-group": {"image": nil, "sidecars": beside},
		}, func(s *site, job string, variant fields) { s.keepsItsVolume(disks[job], job, variant) })
		s.each("sidecars", map[string]fields{"host": {}, "cni": {"network": mesostest.CNINetwork}}, (*site).sharesNetworkAndVolumes)
	})
}

// keepsItsVolume moves a volume to another place with each version, and lets the last one only read it.
func (s *site) keepsItsVolume(disk, job string, variant fields) {
	places, kept := []string{"/var/lib/db", "data", "var/db", "/srv"}, ""
	if _, noImage := variant["image"]; noImage {
		places = []string{"data", "var/db", "other"}
	}
	for i, place := range places {
		readOnly, written := i == len(places)-1, "read-only"
		if !readOnly {
			kept, written = kept+fmt.Sprint(i), "written"
		}
		s.submit(s.contained("service", job, variant, fields{
			"volumes": []fields{{"name": "data", "size": 32, "disk": disk, "container": place, "read_only": readOnly}},
			"deploy":  fields{"min_healthy": "100ms"}, "drain_delay": "0s",
			"command": fmt.Sprintf(`cd "$MESOS_SANDBOX" && cd %s || exit
if chmod 700 . && printf %d >>file; then how=written; else how=read-only; fi; echo "$how $(cat file)."; exec sleep 3600`, place, i),
		}))
		s.awaitOutput(job, written+" "+kept+".\n")
	}
}

func (s *site) sharesNetworkAndVolumes(job string, variant fields) {
	small, login := fields{"cpus": 0.1, "mem": 64}, fields{"login": "registry"}
	s.secret(job, "the sidecar's own")
	s.submit(s.contained("service", job, variant, fields{
		"docker": login, "ports": []string{"http"}, "volumes": []fields{{"name": "site", "size": 8, "container": "/site"}},
		"command": "exec httpd -f -p $PORT -h /site", "health": fields{"http": "/page", "interval": "200ms"},
		"sidecars": []fields{
			{"name": "writer", "resources": small, "secrets": fields{"TEXT": job}, "command": `echo "$TEXT" >site/page; exec sleep 3600`},
			{
				"name": "mirror", "image": s.plain, "docker": login, "resources": small, "ports": []string{"mirror"},
				"volumes": []fields{{"name": "site", "container": "/fixed", "read_only": true}}, "health": fields{"http": "/page", "interval": "200ms"},
				"command": `until wget -qO /dev/null http://127.0.0.1:$PORT_HTTP/page; do sleep 0.1; done; touch /fixed/new || echo read-only; exec httpd -f -p $PORT -h /fixed`,
			},
		},
	}))
	endpoint := s.endpoint(job)
	s.expect("the endpoint has the ports of both", equal(len(endpoint.Ports), 2))
	for _, port := range endpoint.Ports {
		response, err := http.Get("http://" + net.JoinHostPort(endpoint.Address(), fmt.Sprint(port)) + "/page")
		s.check(err)
		page, err := io.ReadAll(response.Body)
		response.Body.Close()
		s.check(err)
		s.expect("each serves what the third process wrote", equal(string(page), "the sidecar's own\n"))
	}
	s.expect("the sidecar has its own output", mentions(s.berth("logs", job, "--sidecar", "mirror"), "read-only\n"))
}
