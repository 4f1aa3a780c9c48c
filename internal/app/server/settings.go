// Package server turns an operator's settings into one running replica.
package server

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/store/etcd"
)

// Settings is everything that an operator can tell a replica.
type Settings struct {
	ID, Listen, Advertise string
	TLS                   TLSFiles
	AllowPlaintext        bool

	// AdminToken comes from BERTH_TOKEN alone, since other users can read a process's arguments.
	AdminToken                 string
	AdminTokenFile, TokensFile string

	Etcd           EtcdSettings
	EtcdCompaction bool
	EtcdQuota      string
	Mesos          MesosSettings

	SecretsDir string
	Policy     job.Policy

	RackAttribute, DefaultRack, HostSuffix string
	LossShare, TimeScale                   float64
	MaintenanceLead, UnheardLimit          time.Duration

	LogLevel, Pprof string
	LogJSON         bool

	// DrillPoison is scheduler.Config.Poison. Only `berth drill` sets it, for its throwaway cluster.
	DrillPoison bool
}

// EtcdSettings says how to reach the store.
type EtcdSettings struct {
	URLs                       []string
	Prefix, User, PasswordFile string
	TLS                        TLSFiles
}

// MesosSettings says how to reach Mesos, and as what.
type MesosSettings struct {
	URLs, Roles                []string
	CA, Principal, SecretFile  string
	FrameworkName, FrameworkID string
	BridgeNetwork              string
	FailoverTimeout            time.Duration
}

// Flags is the one definition of each setting. Load derives the names in the environment and the file from it.
func (s *Settings) Flags() *pflag.FlagSet {
	f := newFlagSet()
	s.defineListener(f)
	s.Etcd.define(f)
	f.BoolVar(&s.EtcdCompaction, "etcd-compaction", true, "compact etcd's old revisions when it is half full")
	f.StringVar(&s.EtcdQuota, "etcd-quota", "2GiB", "the quota's `SIZE`, or -1 for none, for etcd before 3.6, which does not report it")
	s.Mesos.define(f)
	s.defineTaskPolicy(f)
	s.defineScheduling(f)
	f.StringVar(&s.LogLevel, "log-level", "info", "the least `LEVEL` that is logged: debug, info, warn or error")
	f.BoolVar(&s.LogJSON, "log-json", false, "log one JSON object a line")
	f.StringVar(&s.Pprof, "pprof", "", "serve Go's profiles, without a token, on this loopback `ADDR`")
	f.BoolVar(&s.DrillPoison, "drill-poison", false, "fail to plan the jobs that a drill has labelled")
	f.Lookup("drill-poison").Hidden = true
	f.VisitAll(acceptUsualSpellings)
	return f
}

// Flags defines only the settings that reach etcd.
func (e *EtcdSettings) Flags() *pflag.FlagSet {
	f := newFlagSet()
	e.define(f)
	return f
}

func newFlagSet() *pflag.FlagSet {
	f := pflag.NewFlagSet("settings", pflag.ContinueOnError)
	f.SortFlags = false
	f.String(configFlag, "", "read settings from this YAML `FILE`")
	return f
}

func (s *Settings) defineListener(f *pflag.FlagSet) {
	f.StringVar(&s.ID, "id", "", "this replica's `NAME` (default: the advertised host and port)")
	f.StringVar(&s.Listen, "listen", "127.0.0.1:7070", "the `ADDR` that serves the API and the other replicas")
	f.StringVar(&s.Advertise, "advertise", "", "the `URL` at which the other replicas reach this one (default: from --listen)")
	f.StringVar(&s.TLS.Cert, "tls-cert", "", "serve with this certificate `FILE`, which is read again when it is renewed")
	f.StringVar(&s.TLS.Key, "tls-key", "", "the certificate's key `FILE`")
	f.StringVar(&s.TLS.CA, "tls-ca", "", "trust the CA in this `FILE` for the other replicas (default: the system's)")
	f.BoolVar(&s.AllowPlaintext, "allow-plaintext", false, "listen beyond loopback without TLS")
	f.StringVar(&s.TokensFile, "tokens-file", "", "read named tokens from this `FILE`, and again when it changes")
	f.StringVar(&s.AdminTokenFile, "admin-token-file", "", "read an admin token from this `FILE`, in place of BERTH_TOKEN")
}

func (e *EtcdSettings) define(f *pflag.FlagSet) {
	f.StringSliceVar(&e.URLs, "etcd", nil, "the client `URLS` of etcd's members")
	f.StringVar(&e.Prefix, "etcd-prefix", etcd.DefaultPrefix, "the `PREFIX` of every key")
	f.StringVar(&e.TLS.CA, "etcd-ca", "", "trust the CA in this `FILE` for etcd (default: the system's)")
	f.StringVar(&e.TLS.Cert, "etcd-cert", "", "show etcd this client certificate `FILE`")
	f.StringVar(&e.TLS.Key, "etcd-key", "", "the client certificate's key `FILE`")
	f.StringVar(&e.User, "etcd-user", "", "log in to etcd with this `NAME`")
	f.StringVar(&e.PasswordFile, "etcd-password-file", "", "read that user's password from this `FILE`")
}

func (m *MesosSettings) define(f *pflag.FlagSet) {
	// The value stays whole: a ZooKeeper URL has commas of its own, and a parser's error would quote its password.
	f.StringArrayVar(&m.URLs, "mesos", nil, "the `URLS` of all Mesos masters, or zk://SERVERS/PATH, or file://FILE that holds it")
	f.StringVar(&m.CA, "mesos-ca", "", "trust the CA in this `FILE` for Mesos (default: the system's)")
	f.StringVar(&m.Principal, "mesos-principal", "", "authenticate to Mesos with this `NAME`")
	f.StringVar(&m.SecretFile, "mesos-secret-file", "", "read that principal's secret from this `FILE`")
	f.StringSliceVar(&m.Roles, "roles", []string{"*"}, "the Mesos `ROLES` to subscribe with")
	f.StringVar(&m.FrameworkName, "framework-name", mesos.DefaultName, "the framework's `NAME` in Mesos")
	f.StringVar(&m.FrameworkID, "framework-id", "", "take over the framework with this `ID`, on an empty store")
	f.DurationVar(&m.FailoverTimeout, "failover-timeout", mesos.DefaultFailoverTimeout, "Mesos kills all tasks after this `DURATION` without a leader")
	f.StringVar(&m.BridgeNetwork, "bridge-network", mesos.DefaultBridgeNetwork, "the `NAME` of the CNI network that is the Mesos containerizer's bridge")
}

func (s *Settings) defineTaskPolicy(f *pflag.FlagSet) {
	f.StringVar(&s.SecretsDir, "secrets-dir", "", "the `DIR` that holds one file for each secret that jobs may name")
	f.StringVar(&s.Policy.DefaultUser, "default-user", job.DefaultUser, "the `USER` that tasks run as")
	f.StringSliceVar(&s.Policy.Users, "allow-users", nil, "other `USERS` that jobs may run as")
	f.StringSliceVar(&s.Policy.HostVolumes, "allow-volumes", nil, "host `DIRS` under which jobs may mount volumes")
	f.StringSliceVar(&s.Policy.FetchPaths, "allow-fetch", nil, "host `DIRS` from which jobs may fetch files")
	f.StringSliceVar(&s.Policy.DockerParameters, "allow-docker-parameters", nil, "the Docker `PARAMETERS` that jobs may set, each as KEY or KEY=VALUE")
	f.BoolVar(&s.Policy.Privileged, "allow-privileged", false, "let jobs run privileged containers")
}

func (s *Settings) defineScheduling(f *pflag.FlagSet) {
	f.StringVar(&s.RackAttribute, "rack-attribute", mesos.DefaultRackAttribute, "the `NAME` of the agent attribute that gives its rack")
	f.StringVar(&s.DefaultRack, "default-rack", mesos.DefaultRack, "the `RACK` of agents without that attribute")
	f.StringVar(&s.HostSuffix, "host-suffix", "", "a `SUFFIX`, such as .example.com, that people may leave out of host names")
	f.Float64Var(&s.LossShare, "loss-share", 0.2, "hold replacements when more than this `SHARE` of a large cluster is lost at once")
	f.DurationVar(&s.MaintenanceLead, "maintenance-lead", 30*time.Minute, "drain a host this `DURATION` before its maintenance window")
	f.DurationVar(&s.UnheardLimit, "unheard-limit", 90*time.Second, "count an agent as dead when a new master has not heard from it for this `DURATION`")
	f.Float64Var(&s.TimeScale, "time-scale", 1, "multiply the election's timings by this `FACTOR`, for slower disks and networks")
}
