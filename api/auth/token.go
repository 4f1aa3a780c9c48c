// Package auth knows the API's tokens and what each may do.
package auth

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/pkg/job"
)

// Role is a set of rights. Each role has those of the roles before it.
type Role int

// The roles.
const (
	Read    Role = iota + 1 // sees everything but env values
	Deploy                  // changes jobs and kills tasks
	Operate                 // acts on agents, racks and the brake
	Admin                   // takes backups and deposes the leader
)

var roleNames = []string{"none", "read", "deploy", "operate", "admin"}

func (r Role) String() string { return roleNames[r] }

func parseRole(name string) (Role, error) {
	if i := slices.Index(roleNames, strings.ToLower(strings.TrimSpace(name))); i >= int(Read) {
		return Role(i), nil
	}
	return 0, fmt.Errorf("the role %q is not one of %s", name, strings.Join(roleNames[Read:], ", "))
}

// Token is what a secret stands for. The zero value may do nothing.
type Token struct {
	Name string
	Role Role
	// Prefix, if set, confines the token to the jobs and secrets whose names start with it.
	Prefix string
}

// Covers reports whether a job's or secret's name is within the token's prefix.
func (t Token) Covers(name string) bool { return strings.HasPrefix(name, t.Prefix) }

// SeesEnv reports whether the token is shown the values of env.
func (t Token) SeesEnv() bool { return t.Role >= Deploy }

// Require refuses a token below the role.
func (t Token) Require(role Role) error {
	if t.Role < role {
		return failure.Forbidden.Errorf("this needs the role %s, and the token %q has the role %s", role, t.Name, t.Role)
	}
	return nil
}

// RequireCluster is Require for what concerns every job, which no token with a prefix may do.
func (t Token) RequireCluster(role Role) error {
	if err := t.Require(role); err != nil || t.Prefix == "" {
		return err
	}
	return failure.Forbidden.Errorf("this concerns the whole cluster, and the token %q is confined to the prefix %q", t.Name, t.Prefix)
}

// RequireJob refuses a job outside the prefix, whether or not it exists.
func (t Token) RequireJob(name string) error { return t.requireName("job", name) }

// RequireSecrets refuses a spec that uses a secret outside the prefix.
func (t Token) RequireSecrets(spec *job.Spec) error {
	for _, name := range spec.SecretNames() {
		if err := t.requireName("secret", name); err != nil {
			return err
		}
	}
	return nil
}

func (t Token) requireName(kind, name string) error {
	if !t.Covers(name) {
		return failure.Forbidden.Errorf("the %s %q is outside the prefix %q of the token %q", kind, name, t.Prefix, t.Name)
	}
	return nil
}
