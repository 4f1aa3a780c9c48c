package server

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
)

func etcdFindings(t *testing.T, endpoints []string, args string) (findings []Finding, failed bool) {
	p, err := planned(t, "--etcd "+strings.Join(endpoints, ",")+" "+args)
	if err != nil {
		t.Fatal(err)
	}
	findings, _ = p.checkEtcd(t.Context())
	return findings, slices.ContainsFunc(findings, func(f Finding) bool { return f.Verdict == Failed })
}

func TestTheCheckPassesAndSaysWhatToGrantWhenEtcdRefusesStatus(t *testing.T) {
	endpoints := etcdtest.Start(t, 1, etcdtest.WithStatusRefused()).Endpoints()
	findings, failed := etcdFindings(t, endpoints, "")
	if space := findings[len(findings)-1]; failed || space.Verdict != Warning || !strings.Contains(space.Detail, "role root: grant it") {
		t.Errorf("got %v", findings)
	}
	other := etcdtest.Start(t, 1, etcdtest.WithStatusRefused()).Endpoints()
	if findings, failed = etcdFindings(t, append(endpoints, other...), ""); !failed || !strings.Contains(fmt.Sprint(findings), "different etcd clusters") {
		t.Errorf("two clusters gave %v", findings)
	}
}

func TestTheCheckPassesOnAnEtcdWithoutAQuota(t *testing.T) {
	endpoints := etcdtest.Start(t, 1, etcdtest.WithQuota(-1)).Endpoints()
	for _, args := range []string{"", "--etcd-quota=-1"} {
		if findings, failed := etcdFindings(t, endpoints, args); failed || strings.Contains(findings[len(findings)-1].Detail, " of ") {
			t.Errorf("with %q: %v", args, findings)
		}
	}
}
