package mesos

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// blueprint holds the messages that the tasks of one stage share.
type blueprint struct {
	config *Config
	job    string
	stage  *job.Stage
	err    error // why none of them can start

	name, user     string
	plain, secrets []*pb.Environment_Variable
	uris           []*pb.CommandInfo_URI
	labels         *pb.Labels
	killPolicy     *pb.KillPolicy
	portless       *pb.DiscoveryInfo
	login          []byte
}

func newBlueprint(config *Config, jobName string, stage *job.Stage) *blueprint {
	b := &blueprint{
		config: config, job: jobName, stage: stage, name: jobName, user: cmp.Or(stage.User, config.User),
		plain: plainVariables(stage), uris: uris(stage.Fetch), labels: labels(stage.Labels),
		killPolicy: &pb.KillPolicy{GracePeriod: &pb.DurationInfo{Nanoseconds: new(int64(stage.KillGrace))}},
	}
	if stage.Name != "" {
		b.name = stage.Name + "." + jobName // Mesos-DNS puts the framework's name after it
	}
	b.portless = &pb.DiscoveryInfo{Visibility: pb.DiscoveryInfo_FRAMEWORK.Enum(), Name: &b.name}
	b.err = b.readSecrets()
	return b
}

// command follows Docker with an image: args go to its entry point.
func (b *blueprint) command(own []*pb.Environment_Variable) *pb.CommandInfo {
	command := &pb.CommandInfo{Uris: b.uris, User: &b.user, Environment: &pb.Environment{Variables: own}}
	if len(b.plain)+len(b.secrets) > 0 {
		command.Environment.Variables = slices.Concat(own, b.plain, b.secrets)
	}
	if b.stage.Command != "" {
		command.Value = &b.stage.Command
		return command
	}
	command.Shell, command.Arguments = new(false), b.stage.Args
	if b.stage.Image == "" && len(b.stage.Args) > 0 {
		command.Value = &b.stage.Args[0]
	}
	return command
}

func (b *blueprint) discovery(ports []uint16) *pb.DiscoveryInfo {
	if len(ports) == 0 {
		return b.portless
	}
	list := &pb.Ports{}
	for i, port := range b.stage.Ports {
		list.Ports = append(list.Ports, &pb.Port{Number: new(uint32(ports[i])), Name: optional(port.Name), Protocol: &b.stage.Ports[i].Protocol})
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
	port := new(uint32(b.innerPort(b.stage.Ports[i], ports[i])))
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
		list = append(list, &pb.CommandInfo_URI{Value: &f.URI, Executable: &f.Executable, Extract: f.Extract, Cache: &f.Cache, OutputFile: optional(f.Output)})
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
