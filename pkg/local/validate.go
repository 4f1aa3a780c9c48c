package local

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	"github.com/berth-scheduler/berth/pkg/local/internal/sandbox"
	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// validateID keeps IDs fit to be directory names.
func validateID(id string) error {
	switch {
	case id == "":
		return wire.Invalid("ID must not be empty")
	case len(id) > 255:
		return wire.Invalid("ID must not be greater than 255 characters")
	case id == "." || id == "..":
		return wire.Invalid("'%s' is disallowed", id)
	case strings.ContainsFunc(id, func(r rune) bool { return r < ' ' || r == 0x7f || r == '/' || r == '\\' }):
		return wire.Invalid("'%s' contains invalid characters", id)
	}
	return nil
}

func validateFramework(info *pb.FrameworkInfo, suppressed []string) error {
	multiRole, roles := can(info, pb.FrameworkInfo_Capability_MULTI_ROLE), rolesOf(info)
	switch timeout := info.GetFailoverTimeout(); {
	case multiRole && info.Role != nil:
		return wire.Invalid("'FrameworkInfo.role' must not be set when the framework is MULTI_ROLE capable")
	case !multiRole && len(info.Roles) > 0:
		return wire.Invalid("'FrameworkInfo.roles' must not be set when the framework is not MULTI_ROLE capable")
	case math.IsNaN(timeout) || math.Abs(timeout) > time.Duration(math.MaxInt64).Seconds():
		return wire.Invalid("The framework failover_timeout (%v) is invalid", timeout)
	}
	for i, role := range roles {
		if slices.Contains(roles[:i], role) {
			return wire.Invalid("'FrameworkInfo.roles' contains duplicate items: { %s }", role)
		}
		if err := validateRole(role); err != nil {
			return wire.Invalid("'FrameworkInfo.roles' contains invalid role: %v", err)
		}
	}
	for _, role := range suppressed {
		if !slices.Contains(roles, role) {
			return wire.Invalid("Suppressed roles { %s } are not contained in the set of roles", role)
		}
	}
	if id := info.GetId().GetValue(); id != "" {
		return validateID(id)
	}
	return nil
}

func validateRole(role string) error {
	if role == "*" {
		return nil
	}
	for component := range strings.SplitSeq(role, "/") {
		if strings.ContainsAny(component, "\t\n\v\f\r \x7f") {
			return wire.Invalid("Role component '%s' is invalid because it contains backspace or whitespace", component)
		}
		if slices.Contains([]string{"", ".", "..", "*"}, component) || component[0] == '-' {
			return wire.Invalid("Role '%s' cannot include '%s' as a component", role, component)
		}
	}
	return nil
}

// validateTask checks the launch's ith task, and returns its resources.
func validateTask(pool *offer, l launch, i int) (ledger.Bag, error) {
	info := l.tasks[i]
	id := info.TaskId.GetValue()
	if err := validateID(id); err != nil {
		return nil, err
	}
	switch known := pool.framework.tasks[id]; {
	case known != nil && known.agent.standing == unreachable:
		return nil, wire.Invalid("Task reuses the ID of an unreachable task: %s", id)
	case known != nil || slices.ContainsFunc(l.tasks[:i], func(t *pb.TaskInfo) bool { return t.TaskId.GetValue() == id }):
		return nil, wire.Invalid("Task has duplicate ID: %s", id)
	case info.AgentId.GetValue() != pool.agent.id:
		return nil, wire.Invalid("Task uses invalid agent %s while agent %s is expected", info.AgentId.GetValue(), pool.agent.id)
	case info.KillPolicy.GetGracePeriod().GetNanoseconds() < 0:
		return nil, wire.Invalid("Task's 'kill_policy.grace_period' must be non-negative")
	case info.MaxCompletionTime.GetNanoseconds() < 0:
		return nil, wire.Invalid("Task's `max_completion_time` must be non-negative")
	case len(info.Resources) == 0:
		return nil, wire.Invalid("Task uses no resources")
	}
	err := cmp.Or(
		validateMembership(l, info),
		prefixed("Task uses invalid health check", validateHealthCheck(info.HealthCheck)),
		prefixed("Task's `CommandInfo` is invalid", validateCommand(info.Command)),
		prefixed("Task's `ContainerInfo` is invalid", validateContainer(info.Container)),
	)
	if err != nil {
		return nil, err
	}
	return validateResources(pool, info.Resources)
}

func prefixed(prefix string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", prefix, err)
}

// validateMembership has the rules that differ between single tasks and members of a group.
func validateMembership(l launch, info *pb.TaskInfo) error {
	switch {
	case !l.grouped && (info.Command == nil) == (info.Executor == nil):
		return wire.Invalid("Task should have at least one (but not both) of CommandInfo or ExecutorInfo present")
	case !l.grouped:
		return nil
	case info.Executor != nil && !proto.Equal(info.Executor, l.executor):
		return wire.Invalid("The `ExecutorInfo` of the task is different from the executor of its group")
	case info.Container != nil && info.Container.GetType() == pb.ContainerInfo_DOCKER:
		return wire.Invalid("Docker ContainerInfo is not supported on the task")
	case len(info.Container.GetNetworkInfos()) > 0 && info.HealthCheck != nil && info.HealthCheck.Command == nil:
		return wire.Invalid("HTTP and TCP health checks are not supported for nested containers not joining parent's network")
	}
	return nil
}

// validateCgroups takes the executor of a launch, if it has one, and its new tasks.
func validateCgroups(l launch, e *executor, tasks []*task) error {
	own := tasks[0].ownCgroups
	if !l.grouped && own {
		return wire.Invalid("Only tasks in a task group may have 'share_cgroups' set to 'false'")
	} else if !l.grouped {
		return nil
	}
	differs := slices.ContainsFunc(tasks, func(t *task) bool { return t.ownCgroups != own })
	for other := range e.tasks {
		differs = differs || other.ownCgroups != own
		break // they all agree
	}
	if differs {
		return wire.Invalid("If set, the value of 'share_cgroups' must be the same for all tasks in each task group and under a single executor")
	}
	return nil
}

func validateResources(pool *offer, resources []*pb.Resource) (ledger.Bag, error) {
	for _, r := range resources {
		if role := r.AllocationInfo.GetRole(); role != "" && role != pool.role {
			return nil, wire.Invalid("Total resources allocated to role %s are more than available: the offer is for role %s", role, pool.role)
		}
		if err := validateDisk(r); err != nil {
			return nil, err
		}
	}
	held, err := ledger.Sum(resources)
	if err != nil {
		return nil, wire.Invalid("Resource %v", err)
	}
	return held, nil
}

func validateDisk(r *pb.Resource) error {
	switch disk := r.Disk; {
	case disk == nil:
	case disk.Persistence == nil && disk.Volume != nil:
		return wire.Invalid("Non-persistent volume not supported")
	case disk.Persistence == nil && disk.Source == nil:
		return wire.Invalid("DiskInfo is set but empty")
	case disk.Persistence == nil:
	case ledger.Reservation(r) == nil || r.Revocable != nil:
		return wire.Invalid("Persistent volumes cannot be created from unreserved or revocable resources")
	case disk.Volume == nil || disk.Volume.HostPath != nil:
		return wire.Invalid("Expecting 'volume' to be set for persistent volume, and its 'host_path' to be unset")
	default:
		return prefixed("Invalid persistence ID for persistent volume", validateID(disk.Persistence.GetId()))
	}
	return nil
}

func validateCommand(command *pb.CommandInfo) error {
	for _, v := range command.GetEnvironment().GetVariables() {
		switch secret := v.GetType() == pb.Environment_Variable_SECRET; {
		case secret && (v.Secret == nil || v.Value != nil):
			return wire.Invalid("Environment variable '%s' of type 'SECRET' must have a secret set, and no value", v.GetName())
		case secret && slices.Contains(v.Secret.GetValue().GetData(), 0):
			return wire.Invalid("Environment variable '%s' specifies a secret containing null bytes", v.GetName())
		case secret && (v.Secret.GetType() == pb.Secret_VALUE) != (v.Secret.Value != nil):
			return wire.Invalid("Environment variable '%s' specifies a secret that does not match its type", v.GetName())
		case !secret && v.Value == nil:
			return wire.Invalid("Environment variable '%s' of type 'VALUE' must have a value set", v.GetName())
		case !secret && v.Secret != nil:
			return wire.Invalid("Environment variable '%s' of type 'VALUE' must not have a secret set", v.GetName())
		}
	}
	return nil
}

func validateContainer(container *pb.ContainerInfo) error {
	if container != nil && container.GetType() == pb.ContainerInfo_DOCKER && container.Docker == nil {
		return wire.Invalid("DockerInfo 'docker' is not set for DOCKER typed ContainerInfo")
	}
	for _, volume := range container.GetVolumes() {
		if (volume.HostPath == nil) == (volume.Source == nil) {
			return wire.Invalid("Invalid volume: Only one of them should be set: 'host_path', 'image' and 'source'")
		}
	}
	return nil
}

func validateHealthCheck(check *pb.HealthCheck) error {
	if check == nil {
		return nil
	}
	if shortest := min(check.GetDelaySeconds(), check.GetIntervalSeconds(), check.GetTimeoutSeconds(),
		check.GetGracePeriodSeconds()); shortest < 0 || math.IsNaN(shortest) {
		return wire.Invalid("Expecting its times to be non-negative")
	}
	switch kind, path, scheme := sandbox.CheckType(check), check.Http.GetPath(), check.Http.GetScheme(); {
	case kind == pb.HealthCheck_COMMAND && check.Command != nil && check.Command.Value != nil:
		return validateCommand(check.Command)
	case kind == pb.HealthCheck_HTTP && check.Http != nil:
		if check.Http.Scheme != nil && scheme != "http" && scheme != "https" {
			return wire.Invalid("Unsupported HTTP health check scheme: '%s'", scheme)
		}
		if check.Http.Path != nil && !strings.HasPrefix(path, "/") {
			return wire.Invalid("The path '%s' of HTTP health check must start with '/'", path)
		}
		return nil
	case kind == pb.HealthCheck_TCP && check.Tcp != nil:
		return nil
	}
	return wire.Invalid("Expecting a 'type', and the field of that name to be set")
}

// validateExecutor checks the launch's executor, and returns its resources.
func validateExecutor(pool *offer, l launch) (ledger.Bag, error) {
	info := l.executor
	id, builtIn := info.ExecutorId.GetValue(), info.GetType() == pb.ExecutorInfo_DEFAULT
	switch {
	case l.grouped && info.FrameworkId == nil:
		return nil, wire.Invalid("'ExecutorInfo.framework_id' must be set")
	case info.FrameworkId != nil && info.FrameworkId.GetValue() != pool.framework.id:
		return nil, wire.Invalid("ExecutorInfo has an invalid FrameworkID (Actual: %s vs Expected: %s)", info.FrameworkId.GetValue(), pool.framework.id)
	case l.grouped && info.GetType() == pb.ExecutorInfo_UNKNOWN:
		return nil, wire.Invalid("Unknown executor type")
	case !l.grouped && builtIn:
		return nil, wire.Invalid("'ExecutorInfo.type' must be 'CUSTOM'")
	case builtIn != (info.Command == nil):
		return nil, wire.Invalid("'ExecutorInfo.command' must be set for a 'CUSTOM' executor, and must not be for the 'DEFAULT' one")
	case l.grouped && info.Container != nil && info.Container.GetType() == pb.ContainerInfo_DOCKER:
		return nil, wire.Invalid("Docker ContainerInfo is not supported on the executor")
	case builtIn && info.Container.GetMesos().GetImage() != nil:
		return nil, wire.Invalid("'ExecutorInfo.container.mesos.image' must not be set for 'DEFAULT' executor")
	}
	if err := cmp.Or(validateID(id), validateCommand(info.Command), validateContainer(info.Container)); err != nil {
		return nil, err
	}
	held, err := validateResources(pool, info.Resources)
	switch {
	case err != nil || !l.grouped:
		return held, err
	case held.Milli("cpus") < minMilliCPUs:
		return nil, wire.Invalid("Executor '%s' uses less CPUs than the minimum required (0.01)", id)
	case held.Milli("mem") < minMilliMem:
		return nil, wire.Invalid("Executor '%s' uses less memory than the minimum required (32MB)", id)
	case held.Milli("disk") == 0:
		return nil, wire.Invalid("Executor '%s' uses no disk", id)
	}
	return held, nil
}
