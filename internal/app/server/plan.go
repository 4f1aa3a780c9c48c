package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/internal/base/spelling"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/replica"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

// plan is settings that have been checked, with their files read.
type plan struct {
	replica replica.Config
	tokens  *auth.Tokens
	tls     *tls.Config // nil for plain HTTP
}

// plan reports every fault at once, so that one round of edits can mend them all. It connects to nothing.
func (s *Settings) plan() (*plan, error) {
	p := &plan{}
	err := errors.Join(s.planListener(p), s.planTokens(p), s.planEtcd(p), s.planMesos(p), s.planScheduling(p), s.planLog(p))
	return p, err
}

func (s *Settings) planListener(p *plan) (err error) {
	host, port, err := splitAddr("listen", s.Listen)
	if err != nil {
		return err
	}
	if p.replica.PeerTLS, err = s.TLS.Config("tls-"); err != nil {
		return err
	}
	scheme := "http"
	if s.TLS.Cert != "" {
		scheme, p.tls = "https", p.replica.PeerTLS.Clone()
	} else if !isLoopback(host) && !s.AllowPlaintext {
		return fmt.Errorf("--listen %s would send tokens over the network in the clear: give --tls-cert and --tls-key, or --allow-plaintext if that is meant", s.Listen)
	}
	if isEveryAddress(host) {
		host, _ = os.Hostname() // without one, the URL is refused below
	}
	p.replica.URL = cmp.Or(s.Advertise, scheme+"://"+net.JoinHostPort(host, port))
	advertised, err := url.Parse(p.replica.URL)
	switch {
	case err != nil || isEveryAddress(advertised.Hostname()) || advertised.User != nil || advertised.Scheme != "http" && advertised.Scheme != "https":
		return fmt.Errorf("--advertise must be the URL at which others reach this replica, such as %s://berth-1.example.com:%s", scheme, port)
	case p.tls != nil && advertised.Scheme != "https":
		return fmt.Errorf("--advertise %s must start with https://, since this replica serves TLS", s.Advertise)
	}
	p.replica.ID = cmp.Or(s.ID, advertised.Host)
	return nil
}

func splitAddr(flag, addr string) (host, port string, err error) {
	host, port, err = net.SplitHostPort(addr)
	if number, _ := strconv.ParseUint(port, 10, 32); err != nil || number == 0 || number > 1<<16-1 {
		return "", "", fmt.Errorf("--%s %q is not a host and port, such as 127.0.0.1:7070", flag, addr)
	}
	return host, port, nil
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func isEveryAddress(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsUnspecified() || host == ""
}

func (s *Settings) planTokens(p *plan) error {
	filed, err := ReadSecret("admin-token-file", s.AdminTokenFile)
	if err != nil {
		return err
	}
	admin := cmp.Or(filed, strings.TrimSpace(s.AdminToken))
	if admin == "" && s.TokensFile == "" {
		return errors.New("the API needs a token: set BERTH_TOKEN, or give --tokens-file or --admin-token-file")
	}
	p.tokens, err = auth.New(admin, s.TokensFile)
	return err
}

// Config checks the settings and reads their files.
func (e *EtcdSettings) Config() (etcd.Config, error) {
	config := etcd.Config{Prefix: e.Prefix, Username: e.User}
	if len(e.URLs) == 0 {
		return config, errors.New("--etcd is missing: give the members' client URLs, such as http://127.0.0.1:2379")
	}
	for _, member := range e.URLs {
		member = strings.TrimRight(member, "/")
		if !isEtcdURL(member) {
			return config, errors.New("--etcd takes URLs such as https://etcd-1:2379, separated by commas and without credentials")
		}
		config.Endpoints = append(config.Endpoints, member)
	}
	var tlsErr, passwordErr error
	config.TLS, tlsErr = e.TLS.Config("etcd-")
	config.Password, passwordErr = ReadSecret("etcd-password-file", e.PasswordFile)
	return config, errors.Join(tlsErr, passwordErr)
}

func isEtcdURL(text string) bool {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.User != nil {
		return false
	}
	return u.Scheme == "unix" || (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.Path == ""
}

func (s *Settings) planEtcd(p *plan) (err error) {
	size, quotaErr := spelling.Bytes(s.EtcdQuota, 1) // as etcd's own flag counts
	quota := int64(min(size, units.PiB))
	if s.EtcdQuota == strconv.Itoa(store.NoQuota) {
		quota, quotaErr = store.NoQuota, nil
	} else if quotaErr != nil || quota < units.MiB {
		quotaErr = fmt.Errorf("--etcd-quota %w", spelling.Explain(quotaErr, "%q is not a size such as 2GiB, or -1 for no limit", s.EtcdQuota))
	}
	p.replica.Space = store.SpaceConfig{Quota: quota, NoCompaction: !s.EtcdCompaction}
	p.replica.Etcd, err = s.Etcd.Config()
	p.replica.Etcd.TimeScale = s.TimeScale
	return errors.Join(err, quotaErr)
}

func (s *Settings) planMesos(p *plan) error {
	m := s.Mesos
	if len(m.URLs) == 0 {
		return errors.New("--mesos is missing: give the masters' URLs, such as http://127.0.0.1:5050, or their zk:// URL")
	}
	trust, tlsErr := TLSFiles{CA: m.CA}.Config("mesos-")
	secret, secretErr := ReadSecret("mesos-secret-file", m.SecretFile)
	p.replica.Mesos = mesos.Config{
		Masters: m.URLs, TLS: trust, Principal: m.Principal, Secret: secret,
		Name: m.FrameworkName, Roles: m.Roles, User: s.Policy.DefaultUser, WebURL: p.replica.URL, FailoverTimeout: m.FailoverTimeout,
		RackAttribute: s.RackAttribute, DefaultRack: s.DefaultRack, BridgeNetwork: m.BridgeNetwork, SecretsDir: s.SecretsDir,
	}
	return errors.Join(tlsErr, secretErr, checkSecretsDir(s.SecretsDir))
}

func checkSecretsDir(dir string) error {
	if dir == "" {
		return nil
	}
	if _, err := os.Stat(dir + "/."); err != nil {
		return fmt.Errorf("--secrets-dir %s: %w", dir, errors.Unwrap(err))
	}
	return nil
}

func (s *Settings) planScheduling(p *plan) error {
	p.replica.Scheduler = scheduler.Config{
		FrameworkID: s.Mesos.FrameworkID, Roles: s.Mesos.Roles, Principal: s.Mesos.Principal, Poison: s.DrillPoison,
		HostSuffix: s.HostSuffix, LossShare: s.LossShare, MaintenanceLead: s.MaintenanceLead, UnheardLimit: s.UnheardLimit,
	}
	switch {
	case !(s.LossShare > 0 && s.LossShare <= 1):
		return fmt.Errorf("--loss-share %v must be above 0 and at most 1; 0.2 is a fifth of the agents", s.LossShare)
	case s.MaintenanceLead <= 0:
		return fmt.Errorf("--maintenance-lead %v must be above zero", s.MaintenanceLead)
	case s.UnheardLimit <= 0:
		return fmt.Errorf("--unheard-limit %v must be above zero", s.UnheardLimit)
	case s.TimeScale <= 0:
		return fmt.Errorf("--time-scale %v must be above zero", s.TimeScale)
	}
	return nil
}

func (s *Settings) planLog(p *plan) error {
	level := hclog.LevelFromString(s.LogLevel)
	if level == hclog.NoLevel {
		return fmt.Errorf("--log-level %q is not debug, info, warn or error", s.LogLevel)
	}
	p.replica.Log = hclog.New(&hclog.LoggerOptions{Name: "berth", Level: level, JSONFormat: s.LogJSON})
	if s.Pprof == "" {
		return nil
	}
	host, _, err := splitAddr("pprof", s.Pprof)
	if err == nil && !isLoopback(host) {
		err = fmt.Errorf("--pprof %s must be a loopback address, such as 127.0.0.1:6060, since profiles need no token", s.Pprof)
	}
	return err
}
