package mesos_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

func TestSurveysThatWaitForASlowMasterAreAnsweredByOne(t *testing.T) {
	asked, answer := make(chan struct{}, 10), make(chan struct{})
	m := drivertest.NewMaster(t, &drivertest.Master{Operator: func(kind pb.MasterCall_Type) *pb.MasterResponse {
		if kind == pb.MasterCall_GET_AGENTS {
			asked <- struct{}{}
			<-answer
		}
		return &pb.MasterResponse{}
	}})
	f := drivertest.Start(t, m.Config())
	f.Call(protocol.Survey{Round: 1})
	<-asked
	const last = 5000
	for round := uint64(2); round <= last; round++ {
		f.Call(protocol.Survey{Round: round, WithTasks: round == 2})
	}
	close(answer)
	same(t, protocol.Surveyed{Round: 1}, drivertest.Next[protocol.Surveyed](f))
	same(t, protocol.Surveyed{Round: last, WithTasks: true}, drivertest.Next[protocol.Surveyed](f))
}

func TestAgentsOfAnotherRegionAreNoRoom(t *testing.T) {
	domain := func(region string) string {
		return fmt.Sprintf(`"domain": {"fault_domain": {"region": {"name": %q}}},`, region)
	}
	agent := func(id, domain, version string) string {
		return fmt.Sprintf(`{"agent_info": {%s "hostname": %q, "id": {"value": %[2]q}}, "active": true, "version": %q,
			"total_resources": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 4}}]}`, domain, id, version)
	}
	answer := fromJSON(t, &pb.MasterResponse{}, fmt.Sprintf(`{"get_master": {"master_info": {%s "id": "m", "ip": 1, "port": 1}}, "get_agents": {"agents": [%s, %s, %s]}}`,
		domain("home"), agent("near", domain("home"), "1.11.0"), agent("far", domain("abroad"), "1.11.0"), agent("plain", "", "1.4.0")))
	f := drivertest.Start(t, drivertest.NewMaster(t, &drivertest.Master{Operator: func(pb.MasterCall_Type) *pb.MasterResponse { return answer }}).Config())
	cpus := map[string]resource.Milli{}
	for _, agent := range survey(f).Agents {
		cpus[agent.ID] = agent.Total.CPUs
	}
	same(t, map[string]resource.Milli{"near": 4000, "far": 0, "plain": 4000}, cpus)
	report, err := f.Client.Check(t.Context())
	must(t, err)
	contains(t, strings.Join(report.Warnings, "\n"), `1 of 3 agents are outside the master's region "home"`, "1 of 3 agents run a Mesos before 1.5")
}

func TestARealAgentOfAnotherRegionIsNoRoom(t *testing.T) {
	const domain = `--domain={"fault_domain": {"region": {"name": %q}, "zone": {"name": "a"}}}`
	for region, cpus := range map[string]resource.Milli{"home": 4000, "abroad": 0} {
		cluster := mesostest.Start(t, mesostest.Options{MasterFlags: []string{fmt.Sprintf(domain, "home")}, AgentFlags: []string{fmt.Sprintf(domain, region)}})
		same(t, cpus, survey(drivertest.Start(t, mesos.Config{Masters: cluster.URLs()})).Agents[0].Total.CPUs)
	}
}

// expectQuota runs a task in a role, on a master that limits some role to 1 cpu.
func expectQuota(t *testing.T, config mesos.Config, role string, applies bool) {
	config.Roles = []string{role}
	f := drivertest.Start(t, config)
	launch := f.Run("name: big\ncommand: sleep 600\nresources: {cpus: 0.75, mem: 100}", 1)
	f.Await(launch.Tasks[0].Task, protocol.Running)
	same(t, applies, f.Offer().Pool.Amounts(false).CPUs == 250)
	var want []placement.Quota
	if applies {
		want = []placement.Quota{{Role: role, Limited: []resource.Kind{resource.CPUs}, Limit: resource.Amounts{CPUs: 1000}, Used: resource.Amounts{CPUs: 750}}}
	}
	same(t, want, survey(f).Quotas)
}

func TestASurveyGivesTheQuotasThatMesosAppliesToTheRoles(t *testing.T) {
	for role, limited := range map[string]string{"team": "team", "team/web": "team", "*": "*"} {
		t.Run("local "+role, func(t *testing.T) {
			cluster, config := drivertest.Local(t, local.Config{Agents: 1, Simulate: true})
			if err := cluster.SetQuota(limited, map[string]float64{"cpus": 1}); err != nil {
				t.Fatal(err)
			}
			expectQuota(t, config, role, role == limited)
		})
		t.Run("mesos "+role, func(t *testing.T) {
			config := mesos.Config{Masters: mesostest.Start(t, mesostest.Options{}).URLs()}
			operate(t, config, fmt.Sprintf(`{"type": "UPDATE_QUOTA", "update_quota": {"quota_configs": [{"role": %q, "limits": {"cpus": {"value": 1}}}]}}`, limited))
			expectQuota(t, config, role, role == limited)
		})
	}
}

func TestAMasterThatTellsNoQuotasIsStillSurveyed(t *testing.T) {
	for name, roles := range map[string]http.HandlerFunc{
		"forbidden": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) },
		"not JSON":  func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		"before 1.9": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"roles": [{"name": "web", "quota": {"guarantee": {"cpus": 1}}}]}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, config := drivertest.Local(t, local.Config{Agents: 1, Simulate: true})
			master, err := url.Parse(config.Masters[0])
			must(t, err)
			var asked atomic.Bool
			proxy := httputil.NewSingleHostReverseProxy(master)
			proxy.Transport = &http.Transport{DisableKeepAlives: true}
			front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/roles" {
					proxy.ServeHTTP(w, r)
					return
				}
				asked.Store(true)
				roles(w, r)
			}))
			t.Cleanup(front.Close)
			config.Masters, config.Roles = []string{front.URL}, []string{"web"}
			if surveyed := survey(drivertest.Start(t, config)); len(surveyed.Agents) != 1 || surveyed.Quotas != nil || !asked.Load() {
				t.Errorf("got %+v", surveyed)
			}
		})
	}
}
