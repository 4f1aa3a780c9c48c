package server

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/berth-scheduler/berth/internal/app/devcluster"
)

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, file string, environ []string, args ...string) (*Settings, error) {
	t.Helper()
	s := &Settings{AdminToken: "token"}
	flags := s.Flags()
	if err := flags.Parse(append(args, "--config", write(t, file))); err != nil {
		t.Fatal(err)
	}
	return s, Load(flags, environ)
}

const minimal = "etcd: http://127.0.0.1:1\nmesos: http://127.0.0.1:2\n"

func TestAFlagBeatsTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	const file = "\ufeff# saved on Windows\r\nid: file\r\nHost-Suffix: file\r\ndefault_rack: 007\r\nroles: [a, b]\r\netcd: [http://a:1, http://b:1]\r\netcd_compaction: false\r\n"
	s, err := load(t, file, []string{"BERTH_SERVER_ID=env", "BERTH_SERVER_HOST_SUFFIX=env", "BERTH_SERVER_ROLES=c", "BERTH_ADDR=x"}, "--id=flag")
	if err != nil {
		t.Fatal(err)
	}
	if s.ID != "flag" || s.HostSuffix != "env" || s.DefaultRack != "007" || s.EtcdCompaction ||
		!slices.Equal(s.Mesos.Roles, []string{"c"}) || !slices.Equal(s.Etcd.URLs, []string{"http://a:1", "http://b:1"}) {
		t.Errorf("got %+v", s)
	}
}

func TestSettingsAreSpelledAsInJobFiles(t *testing.T) {
	const file = "x-wait: &wait 5 min\nmaintenanceLead: *wait\n\t\nFailover Timeout: 7d\nLOSS_SHARE: 30%\netcd-compaction: off\n" +
		"etcd_quota: 8Gi\nallow_users:\nid: [one]\n"
	s, err := load(t, minimal+file, []string{"BERTH_SERVER_LOGJSON=Yes"}, "--unheard-limit=120", "--allow-privileged", "--allow-plaintext=on")
	if err != nil {
		t.Fatal(err)
	}
	p, err := s.plan()
	if err != nil || s.MaintenanceLead != 5*time.Minute || s.Mesos.FailoverTimeout != 7*24*time.Hour || s.UnheardLimit != 2*time.Minute ||
		s.LossShare != 0.3 || s.EtcdCompaction || !s.LogJSON || !s.Policy.Privileged || !s.AllowPlaintext || s.Policy.Users != nil ||
		s.ID != "one" || p.replica.Space.Quota != 8<<30 {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestSpacesInAListDoNotMatter(t *testing.T) {
	s, err := load(t, "allow_users: ann, bob\n", []string{"BERTH_SERVER_ROLES=a, b"})
	if err != nil || !slices.Equal(s.Policy.Users, []string{"ann", "bob"}) || !slices.Equal(s.Mesos.Roles, []string{"a", "b"}) {
		t.Errorf("got %q and %q, %v", s.Policy.Users, s.Mesos.Roles, err)
	}
}

func TestWhatCannotBeASettingIsRefusedByName(t *testing.T) {
	for _, c := range []struct{ file, env, want string }{
		{"", "BERTH_SERVER_LISTN=x", "BERTH_SERVER_LISTN: there is no such setting; the nearest is BERTH_SERVER_LISTEN"},
		{"", "BERTH_SERVER_LOG_JSON=maybe", `BERTH_SERVER_LOG_JSON: "maybe" is not true or false`},
		{"id: a\nmaintenance_lead: 1:30", "", `line 2: maintenance_lead: "1:30" can be read in two ways`},
		{"sidecars: 1", "", "there is no such setting; `berth server --help`"},
		{"listen: [a:1, b:1]", "", "listen: it takes one value, and the list has 2"},
		{"tls_cert: {file: a}", "", "line 1: tls_cert: it holds a mapping"},
		{"log_level: a\nlog-level: b", "", "line 2: log-level: line 1 sets it too"},
		{"loss_share: NaN", "", "is not a number such as 0.2"},
		{"config: other.yaml", "", "cannot name another"},
		{"- a", "", "settings are lines like"},
	} {
		if _, err := load(t, c.file, []string{c.env}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q with %q: got %v, want %s", c.file, c.env, err, c.want)
		}
	}
}

// planned only checks settings: it listens on nothing and connects to nothing.
func planned(t *testing.T, args string) (*plan, error) {
	t.Helper()
	s, err := load(t, minimal, nil, strings.Fields(args)...)
	if err != nil {
		t.Fatal(err)
	}
	return s.plan()
}

func TestAZooKeeperURLStaysWholeFromEverySource(t *testing.T) {
	const url = `zk://ann:a"b,, c@z1:2181,z2:2181/mesos`
	for _, c := range []struct {
		file          string
		environ, args []string
	}{{file: "mesos: " + url}, {environ: []string{"BERTH_SERVER_MESOS=" + url}}, {args: []string{"--mesos", url}}} {
		if s, err := load(t, c.file, c.environ, c.args...); err != nil || !slices.Equal(s.Mesos.URLs, []string{url}) {
			t.Errorf("%+v gives %q, %v", c, s.Mesos.URLs, err)
		}
	}
}

func TestUnsafeOrImpossibleSettingsAreRefused(t *testing.T) {
	empty := write(t, " \n")
	for args, want := range map[string]string{
		"--listen :7070":                    "in the clear",
		"--listen [::]:7070":                "in the clear",
		"--listen berth-1.example:7070":     "in the clear",
		"--listen 7070":                     "not a host and port",
		"--listen 127.0.0.1:70700":          "not a host and port",
		"--advertise berth-1:7070":          "--advertise must be the URL",
		"--advertise http://0.0.0.0:7070":   "--advertise must be the URL",
		"--pprof :6060":                     "must be a loopback address",
		"--tls-cert a.pem":                  "--tls-cert and --tls-key must be given together",
		"--etcd-ca " + empty:                "holds no PEM certificate",
		"--etcd http://ann:secret@etcd":     "without credentials",
		"--mesos-secret-file " + empty:      "must hold one line",
		"--admin-token-file " + empty:       "must hold one line",
		"--secrets-dir " + empty:            "not a directory",
		"--loss-share 20":                   "0.2 is a fifth",
		"--etcd-quota 2,048MB":              "can be read in two ways",
		"--unheard-limit 0s":                "above zero",
		"--time-scale 0":                    "above zero",
		"--etcd-quota lots":                 "not a size",
		"--log-level loud":                  "not debug, info",
		"--tokens-file " + empty + "absent": "no such file",
	} {
		if _, err := planned(t, args); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "ann:secret") {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}

func TestTheAdvertisedURLAndTheIDFollowFromTheListener(t *testing.T) {
	cert, key, err := devcluster.WriteCertificate(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	host, _ := os.Hostname()
	for args, want := range map[string]string{
		"":                                  "http://127.0.0.1:7070",
		"--listen [::1]:80":                 "http://[::1]:80",
		"--listen :7070 --allow-plaintext":  "http://" + host + ":7070",
		"--advertise https://proxy.example": "https://proxy.example",
		"--listen b1.example:443 --tls-cert " + cert + " --tls-key " + key: "https://b1.example:443",
	} {
		p, err := planned(t, args)
		if _, id, _ := strings.Cut(want, "://"); err != nil || p.replica.URL != want || p.replica.ID != id {
			t.Errorf("%s: got %s at %s, %v; want %s", args, p.replica.ID, p.replica.URL, err, want)
		}
	}
}

func TestARenewedCertificateIsServedAndABrokenOneIsNot(t *testing.T) {
	dir := t.TempDir()
	cert, key, err := devcluster.WriteCertificate(dir)
	if err != nil {
		t.Fatal(err)
	}
	config, err := TLSFiles{Cert: cert, Key: key}.Config("tls-")
	if err != nil {
		t.Fatal(err)
	}
	served := func(changedAt int64) []byte {
		if err := os.Chtimes(cert, time.Time{}, time.Unix(changedAt, 0)); err != nil {
			t.Fatal(err)
		}
		pair, err := config.GetCertificate(nil)
		if err != nil {
			t.Fatal(err)
		}
		return pair.Certificate[0]
	}
	first := served(1)
	if err := os.WriteFile(key, nil, 0o600); err != nil || !bytes.Equal(served(2), first) {
		t.Errorf("half a renewal replaced the certificate (%v)", err)
	}
	if _, _, err := devcluster.WriteCertificate(dir); err != nil || bytes.Equal(served(3), first) {
		t.Errorf("the renewal was not noticed (%v)", err)
	}
}

func TestProfilesAreServedOnlyUnderALoopbackName(t *testing.T) {
	for host, want := range map[string]int{"127.0.0.1:6060": http.StatusOK, "rebound.example:6060": http.StatusForbidden} {
		answer := httptest.NewRecorder()
		profileRoutes().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "http://"+host+"/debug/pprof/", nil))
		if answer.Code != want {
			t.Errorf("%s: got %d, want %d", host, answer.Code, want)
		}
	}
}

func TestTheManualHasEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	new(Settings).Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && !bytes.Contains(manual, []byte("`--"+flag.Name+"`")) {
			t.Errorf("docs/configuration.md lacks --%s", flag.Name)
		}
	})
}
