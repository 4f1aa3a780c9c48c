package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/google/uuid"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	checkPatience = 5 * time.Second
	// expiryNotice is how long before its end a certificate is warned of.
	expiryNotice = 14 * 24 * time.Hour
)

// Verdict is how one check went.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning"
	Failed  Verdict = "failed"
)

// Finding is the result of one check, with what to mend.
type Finding struct {
	Verdict Verdict `json:"verdict"`
	Subject string  `json:"subject"`
	Detail  string  `json:"detail"`
}

func found(verdict Verdict, subject, format string, args ...any) []Finding {
	return []Finding{{verdict, subject, fmt.Sprintf(format, args...)}}
}

// Check tests every setting and, if those are sound, every connection. It changes nothing in etcd or Mesos.
func Check(ctx context.Context, s *Settings) (findings []Finding) {
	p, err := s.plan()
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			findings = append(findings, found(Failed, "settings", "%s", strings.TrimSpace(line))...)
		}
		return findings
	}
	var ofEtcd []Finding
	var empty bool
	var checked sync.WaitGroup
	checked.Go(func() { ofEtcd, empty = p.checkEtcd(ctx) })
	ofMesos, report := p.checkMesos(ctx)
	checked.Wait()
	return slices.Concat(found(OK, "settings", "all are valid, and their files are read"),
		checkListener(s.Listen), p.checkCertificate(), ofEtcd, ofMesos, checkFramework(s.Mesos, empty, report))
}

func checkListener(addr string) []Finding {
	listener, err := net.Listen("tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return found(Warning, "listener", "%s is in use; unless that is this replica, choose another --listen", addr)
	} else if err != nil {
		return found(Failed, "listener", "%v; mend --listen", err)
	}
	listener.Close()
	return found(OK, "listener", "%s is free", addr)
}

// checkCertificate judges this replica's certificate as a replica with the same settings would.
func (p *plan) checkCertificate() []Finding {
	advertised, _ := url.Parse(p.replica.URL)
	if p.tls == nil {
		if isLoopback(advertised.Hostname()) {
			return found(OK, "TLS", "it is off, and only replicas on this machine can reach %s", advertised)
		}
		return found(Warning, "TLS", "it is off, so tokens cross the network in the clear; give --tls-cert and --tls-key")
	}
	pair, _ := p.tls.GetCertificate(nil) // the plan has read it
	options := x509.VerifyOptions{DNSName: advertised.Hostname(), Roots: p.tls.RootCAs, Intermediates: intermediates(pair)}
	if _, err := pair.Leaf.Verify(options); err != nil {
		return found(Failed, "TLS", "other replicas would refuse this one: %v; mend --tls-cert, --tls-ca or --advertise", err)
	}
	if until := pair.Leaf.NotAfter; time.Until(until) < expiryNotice {
		return found(Warning, "TLS", "the certificate ends on %s; renew it", until.Format(time.DateOnly))
	}
	return found(OK, "TLS", "the certificate is trusted for %s", advertised.Hostname())
}

func intermediates(pair *tls.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, der := range pair.Certificate[1:] {
		if certificate, err := x509.ParseCertificate(der); err == nil {
			pool.AddCert(certificate)
		}
	}
	return pool
}

// checkEtcd also reports whether the store is known to be empty.
func (p *plan) checkEtcd(ctx context.Context) (findings []Finding, empty bool) {
	client, err := etcd.Open(p.replica.Etcd)
	if err != nil {
		return found(Failed, "etcd", "%v", err), false
	}
	defer client.Close()
	findings = checkMembers(ctx, client)
	if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Verdict != Failed }) {
		return findings, false
	}
	ctx, cancel := client.WithTimeout(ctx, checkPatience)
	defer cancel()
	stored := store.New(client)
	latest, err := stored.Latest(ctx)
	if err == nil {
		// etcd judges the right to delete a key even if there is no such key.
		_, err = client.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{etcd.DeletePrefix(client.Key("check/" + uuid.NewString()))}})
	}
	if err != nil {
		return append(findings, found(Failed, "store", "%v; Berth needs a quorum, and the right to read and write under %s", err, client.Key(""))...), false
	}
	findings = append(findings, found(OK, "store", "%s can be read and written, and holds %d commits", client.Key(""), latest.Number)...)
	return append(findings, p.checkSpace(ctx, stored)...), latest.Number == 0
}

func checkMembers(ctx context.Context, client *etcd.Client) []Finding {
	ctx, cancel := client.WithTimeout(ctx, checkPatience)
	defer cancel()
	members := client.Members()
	findings, clusters := make([][]Finding, len(members)), make([]uint64, len(members))
	var asked sync.WaitGroup
	for i, member := range members {
		asked.Go(func() {
			status, err := member.Status(ctx)
			findings[i], clusters[i] = found(OK, "etcd", "%s answers, with version %s", member.Endpoint, status.GetVersion()), status.GetHeader().GetClusterId()
			if errors.Is(err, etcd.ErrStatusNeedsRoot) { // checkSpace says what to grant
				findings[i] = found(OK, "etcd", "%s answers", member.Endpoint)
				clusters[i], err = member.ClusterID(ctx)
			}
			if err != nil {
				findings[i] = found(Failed, "etcd", "%v; see that it runs, and mend --etcd, --etcd-ca, --etcd-cert or --etcd-user", err)
			}
		})
	}
	asked.Wait()
	if len(slices.Compact(slices.DeleteFunc(clusters, func(id uint64) bool { return id == 0 }))) > 1 {
		return found(Failed, "etcd", "these URLs belong to different etcd clusters; give --etcd the members of one")
	}
	return slices.Concat(findings...)
}

func (p *plan) checkSpace(ctx context.Context, stored *store.Store) []Finding {
	space, err := store.NewJanitor(stored, p.replica.Space).Measure(ctx)
	switch {
	case err != nil:
		return found(Warning, "space", "%v", err)
	case space.NearQuota():
		return found(Failed, "space", "etcd uses %s; compact it, or raise its --quota-backend-bytes", space.Use())
	}
	return found(OK, "space", "etcd uses %s", space.Use())
}

func (p *plan) checkMesos(ctx context.Context) (findings []Finding, report mesos.Report) {
	client, err := mesos.NewClient(p.replica.Mesos)
	if err != nil {
		return found(Failed, "Mesos", "%v", err), report
	}
	defer client.Close()
	report, err = client.Check(ctx)
	if err != nil {
		return found(Failed, "Mesos", "%v; see that a master leads, and mend --mesos, --mesos-ca, --mesos-principal or --mesos-secret-file", err), report
	}
	findings = found(OK, "Mesos", "%s leads, with version %s and %d agents in %d racks", report.Master, report.Version, report.Agents, report.Racks)
	for _, warning := range report.Warnings {
		findings = append(findings, found(Warning, "Mesos", "%s", warning)...)
	}
	return append(findings, checkVolumes(p.replica.Mesos, report)...), report
}

// checkVolumes gives no warning, since most clusters need no volumes.
func checkVolumes(config mesos.Config, report mesos.Report) []Finding {
	roles := slices.DeleteFunc(slices.Clone(config.Roles), func(role string) bool { return role == "*" })
	if len(roles) == 0 || config.Principal == "" {
		return found(OK, "volumes", "jobs with persistent volumes are refused; they need --mesos-principal, and a role other than * in --roles")
	}
	return found(OK, "volumes", "%s will reserve for %s, if the master's ACLs allow it; %d PATH and %d MOUNT disks have room",
		config.Principal, strings.Join(roles, ", "), report.PathDisks, report.MountDisks)
}

func checkFramework(m MesosSettings, emptyStore bool, report mesos.Report) []Finding {
	candidates := report.Frameworks
	if emptyStore {
		if len(candidates) > 0 && !slices.Contains(candidates, m.FrameworkID) {
			return found(Failed, "framework", "the store is empty, but Mesos has a framework named %q: mend --etcd-prefix, restore a backup, "+
				"take it over with --framework-id %s, or choose another --framework-name", m.FrameworkName, candidates[0])
		}
		candidates = []string{m.FrameworkID}
	}
	if err := report.CheckPrincipal(candidates); err != nil {
		return found(Failed, "framework", "%v", err)
	}
	return nil
}
