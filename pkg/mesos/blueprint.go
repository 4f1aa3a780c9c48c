package mesos

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// blueprint holds the messages that one process shares among all the tasks of a stage.
type blueprint struct {
	config *Config
	job    string
	// stage is whole, with the template of this one process.
	stage, whole *job.Stage
	sidecar      string // empty for the main process
	firstPort    int    // of its own, among the task's
	err          error  // why none of the tasks can start

	// These are set for the main process. The members begin with itself.
	members    []*blueprint
	persistent bool

	name string
	// user runs the task. account is the agent's user who owns its sandbox, which is another only for a numeric user.
	user, account string
	// script is what the shell gets for the stage's command, if it has one.
	script string
	// links is shell text that must run first.
	links          string
	plain, secrets []*pb.Environment_Variable
	uris           []*pb.CommandInfo_URI
	labels         *pb.Labels
	lastLabels     runLabels
	killPolicy     *pb.KillPolicy
	portless       *pb.DiscoveryInfo
	login          []byte
}

// newBlueprint returns that of the main process.
func newBlueprint(config *Config, jobName string, stage *job.Stage) *blueprint {
	var members []*blueprint
	for _, member := range stage.Members() {
		members = append(members, newMember(config, jobName, stage, member))
	}
	b := members[0]
	b.members, b.persistent = members, stage.HasPersistentVolumes()
	for _, sidecar := range members[1:] {
		if b.err == nil && sidecar.err != nil {
			b.err = fmt.Errorf("sidecar %s: %w", sidecar.sidecar, sidecar.err)
		}
	}
	return b
}

func newMember(config *Config, jobName string, whole *job.Stage, member job.Member) *blueprint {
	stage := new(*whole)
	stage.Template = member.Template
	b := &blueprint{
		config: config, job: jobName, stage: stage, whole: whole, sidecar: member.Name, firstPort: member.FirstPort,
		name: jobName, user: cmp.Or(stage.User, config.User),
		plain: plainVariables(stage), uris: uris(stage.Fetch), labels: labels(stage.Labels),
	}
	b.account, b.script, b.links = b.user, b.shellScript(), b.linkScript()
	grace := time.Duration(stage.KillGrace)
	if b.usesDocker() {
		grace = (grace + time.Second - 1).Truncate(time.Second) // Mesos drops the fraction for docker stop
		if job.NumericUser(b.user) {
			b.account = nobody
		}
	}
	b.killPolicy = &pb.KillPolicy{GracePeriod: &pb.DurationInfo{Nanoseconds: new(int64(grace))}}
	if stage.Name != "" {
		b.name = stage.Name + "." + jobName // Mesos-DNS puts the framework's name after it
	}
	if b.sidecar != "" {
		b.name = b.sidecar + "." + b.name
	}
	b.portless = &pb.DiscoveryInfo{Visibility: pb.DiscoveryInfo_FRAMEWORK.Enum(), Name: &b.name}
	b.err = b.readSecrets()
	return b
}

// ownPorts picks the process's ports out of its task's.
func (b *blueprint) ownPorts(ports []uint16) []uint16 {
	return ports[b.firstPort:][:len(b.stage.Ports)]
}

// discovery lists all of a task's ports with its main process, so that they are found under the job's name.
func (b *blueprint) discovery(ports []uint16) *pb.DiscoveryInfo {
	if len(ports) == 0 || b.sidecar != "" {
		return b.portless
	}
	list := &pb.Ports{}
	for i, port := range b.whole.Ports {
		for protocol := range port.Protocols() {
			list.Ports = append(list.Ports, &pb.Port{Number: new(uint32(ports[i])), Name: optional(port.Name), Protocol: &protocol})
		}
	}
	return &pb.DiscoveryInfo{Visibility: b.portless.Visibility, Name: &b.name, Ports: list}
}

// healthCheck only reports: Berth counts the failures and paces the kills.
func (b *blueprint) healthCheck(ports []uint16, own []*pb.Environment_Variable) *pb.HealthCheck {
	health := b.stage.Health
	if health == nil {
		return nil
	}
	check := &pb.HealthCheck{
		DelaySeconds: new(0.0), IntervalSeconds: seconds(health.Interval), TimeoutSeconds: seconds(health.Timeout),
		ConsecutiveFailures: new(uint32(math.MaxInt32)),
	}
	if health.Grace != nil {
		check.GracePeriodSeconds = seconds(*health.Grace)
	}
	if health.Command != "" {
		// The master shows a check to everyone who may list tasks, so it holds neither env nor secrets.
		check.Type = pb.HealthCheck_COMMAND.Enum()
		check.Command = &pb.CommandInfo{Value: &health.Command, Environment: &pb.Environment{Variables: own}}
		return check
	}
	i := health.PortIndex(b.stage.Ports)
	port := new(uint32(b.stage.InnerPort(b.stage.Ports[i], ports[i])))
	if health.TCP {
		check.Type, check.Tcp = pb.HealthCheck_TCP.Enum(), &pb.HealthCheck_TCPCheckInfo{Port: port}
	} else {
		check.Type, check.Http = pb.HealthCheck_HTTP.Enum(), &pb.HealthCheck_HTTPCheckInfo{Port: port, Path: &health.HTTP}
	}
	return check
}

// seconds stays below what Mesos can convert back to nanoseconds.
func seconds(d job.Duration) *float64 {
	return new(min(time.Duration(d), maxFailoverTimeout).Seconds())
}

func uris(files []job.Fetch) []*pb.CommandInfo_URI {
	var list []*pb.CommandInfo_URI
	for _, f := range files {
		list = append(list, &pb.CommandInfo_URI{Value: &f.URI, Executable: &f.Executable, Extract: f.Extract, Cache: &f.Cache, OutputFile: optional(f.OutputName())})
	}
	return list
}

func labels(values map[string]string) *pb.Labels {
	if len(values) == 0 {
		return nil
	}
	list := &pb.Labels{}
	for _, key := range sortedKeys(values) {
		list.Labels = append(list.Labels, &pb.Label{Key: &key, Value: new(values[key])})
	}
	return list
}

func sortedKeys(m map[string]string) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
