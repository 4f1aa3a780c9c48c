package service

import (
	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/limit"
)

// Caller is the service as one token may use it, for one request and on one goroutine. Every token may read.
type Caller struct {
	service *Service
	token   auth.Token
	secret  string
	request *limit.Request
}

// Admit returns the caller that a secret stands for, unless its token is past a limit. The request must end with Done.
func (s *Service) Admit(secret string) (Caller, error) {
	token, known := s.Tokens.Lookup(secret)
	if !known {
		return Caller{}, failure.Unauthenticated.Errorf("the token is not one that this cluster knows")
	}
	request, err := s.limiter.Admit(token.Name)
	return Caller{s, token, secret, request}, err
}

// Done gives back what the request holds, once its answer has been sent.
func (c Caller) Done() { c.request.End() }

// Token returns the caller's name, role and prefix.
func (c Caller) Token() auth.Token { return c.token }

// recheck fails once the caller's token has been withdrawn or changed.
func (c Caller) recheck() error {
	if now, known := c.service.Tokens.Lookup(c.secret); !known || now != c.token {
		return failure.Unauthenticated.Errorf("the token has been withdrawn or changed")
	}
	return nil
}

// Permission is what one group of requests asks of a token.
type Permission struct {
	Role auth.Role
	// WholeCluster marks what concerns every job, and so is closed to tokens with a prefix.
	WholeCluster bool
}

// The permissions.
var (
	Read       = Permission{Role: auth.Read}
	Monitor    = Permission{auth.Read, true}    // read the metrics
	Deploy     = Permission{Role: auth.Deploy}  // change jobs and kill tasks
	Operate    = Permission{auth.Operate, true} // act on agents, racks and the brake
	Administer = Permission{auth.Admin, true}   // take backups and depose the leader
)

// Require refuses a caller without the permission. The service's methods do so themselves;
// a front end calls it to refuse before it reads a body, or to leave out what it would offer in vain.
func (c Caller) Require(p Permission) error {
	if p.WholeCluster {
		return c.token.RequireCluster(p.Role)
	}
	return c.token.Require(p.Role)
}
