// Package mesos speaks the v1 HTTP APIs of Mesos in protobuf, and translates them to and from the core's
// events and calls. A Client serves a replica for its whole life; a Driver serves one leader's term.
package mesos

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/pkg/state"
)

// The defaults of Config.
const (
	DefaultName            = "berth"
	DefaultUser            = "nobody"
	DefaultRackAttribute   = "rack"
	DefaultRack            = "default"
	DefaultBridgeNetwork   = "mesos-bridge"
	DefaultFailoverTimeout = 8 * 7 * 24 * time.Hour
)

const (
	anyRole = "*"
	// Mesos refuses a timeout that overflows its clock.
	maxFailoverTimeout = 100 * 365 * 24 * time.Hour
)

// Config holds the operator's settings. The zero value of each field but Masters means its default.
type Config struct {
	// Masters are URLs or HOST[:PORT], and an item may hold several between commas. In their place may stand one
	// zk://[USER:PASSWORD@]SERVERS/PATH, or file://PATH of a file that holds such a URL. Never show them.
	Masters []string
	// TLS is used for https masters and their agents. Nil trusts the system's authorities.
	// With it, masters that are named without a scheme, as ZooKeeper names them, are reached by https.
	TLS               *tls.Config
	Principal, Secret string

	Name  string
	Roles []string // default "*"
	// User runs the tasks that name none.
	User string
	// WebURL is the link that the master's own pages show for the framework.
	WebURL string
	// FailoverTimeout is how long Mesos keeps the tasks while no replica is subscribed.
	FailoverTimeout time.Duration

	RackAttribute string
	// DefaultRack holds the agents that lack RackAttribute.
	DefaultRack string
	// BridgeNetwork is the CNI network that the Mesos containerizer joins for `network: bridge`.
	BridgeNetwork string
	// SecretsDir holds one file for each secret.
	SecretsDir string

	// Records returns the stored records, to any goroutine. They say which values a message about a task must not repeat.
	// Without it only quoted launches are cut out.
	Records func() *state.Reader

	Logger hclog.Logger
}

func (c Config) withDefaults() Config {
	c.Name = cmp.Or(c.Name, DefaultName)
	c.User = cmp.Or(c.User, DefaultUser)
	c.FailoverTimeout = cmp.Or(c.FailoverTimeout, DefaultFailoverTimeout)
	c.RackAttribute = cmp.Or(c.RackAttribute, DefaultRackAttribute)
	c.DefaultRack = cmp.Or(c.DefaultRack, DefaultRack)
	c.BridgeNetwork = cmp.Or(c.BridgeNetwork, DefaultBridgeNetwork)
	c.Roles = slices.Compact(slices.Sorted(slices.Values(c.Roles)))
	if len(c.Roles) == 0 {
		c.Roles = []string{anyRole}
	}
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	return c
}

func (c Config) validate() error {
	switch {
	case c.Secret != "" && c.Principal == "":
		return errors.New("a Mesos secret is given without a principal")
	case strings.Contains(c.Principal, ":"):
		return fmt.Errorf("the Mesos principal %q holds a colon, which HTTP authentication cannot carry", c.Principal)
	case c.FailoverTimeout < 0 || c.FailoverTimeout > maxFailoverTimeout:
		return fmt.Errorf("the failover timeout %v is not between 0 and 100 years", c.FailoverTimeout)
	}
	for _, role := range c.Roles {
		if role != anyRole && slices.ContainsFunc(strings.Split(role, "/"), invalidRolePart) {
			return fmt.Errorf("%q is not a valid Mesos role: give names without spaces, joined by single slashes", role)
		}
	}
	return nil
}

func invalidRolePart(part string) bool {
	return part == "" || part == "." || part == ".." || part == anyRole || part[0] == '-' || strings.ContainsFunc(part, unicode.IsSpace)
}
