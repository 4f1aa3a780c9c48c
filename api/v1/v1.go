// Package v1 holds the wire types of Berth's HTTP API. Fields tagged `query` are query parameters.
package v1

import (
	"fmt"
	"net/http"
	"strconv"
)

// Headers of the API's own.
const (
	// IdempotencyHeader makes a write that is sent again take effect once.
	IdempotencyHeader = "Idempotency-Key"
	// LeaderHeader holds the leader's advertised URL, or LeaderIsSelf. It is absent while there is no leader.
	LeaderHeader = "Berth-Leader"
	// LogOffsetHeader holds the position in the file of a log response's first byte.
	LogOffsetHeader = "Berth-Log-Offset"
	// LogCompleteHeader is "true" if the task had ended before its log was read.
	LogCompleteHeader = "Berth-Log-Complete"
)

// LeaderIsSelf is the value of LeaderHeader in the leader's own responses.
const LeaderIsSelf = "self"

// The sizes of a page.
const (
	DefaultLimit = 1000
	MaxLimit     = 10000
)

// Page selects one page of a list.
type Page struct {
	Limit int    `query:"limit" minimum:"1" maximum:"10000" doc:"The most items to return. Default 1000."`
	After string `query:"after" doc:"The cursor that the previous page gave as next."`
}

// Paging gives generic code the page of a query that embeds it.
func (p *Page) Paging() *Page { return p }

// List is one page. Only an empty Next says that it is the last.
type List[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next"`
}

// Problem is the body of every error, sent as application/problem+json.
type Problem struct {
	Status     int    `json:"status"`
	Title      string `json:"title"`
	Detail     string `json:"detail"`
	RetryAfter int    `json:"retry_after,omitempty" doc:"With 429: the seconds to wait, as in the header Retry-After."`
}

// Problemf returns a problem with this HTTP status.
func Problemf(status int, format string, args ...any) *Problem {
	return &Problem{Status: status, Title: http.StatusText(status), Detail: fmt.Sprintf(format, args...)}
}

func (p *Problem) Error() string { return p.Detail }

// GetStatus returns the status to send the problem with.
func (p *Problem) GetStatus() int { return p.Status }

// GetHeaders returns the headers to send the problem with.
func (p *Problem) GetHeaders() http.Header {
	if p.RetryAfter == 0 {
		return nil
	}
	return http.Header{"Retry-After": {strconv.Itoa(p.RetryAfter)}}
}

// ContentType returns the type to send the problem as, whichever was negotiated.
func (p *Problem) ContentType(string) string { return "application/problem+json" }

// Note is the body of a write that takes nothing but a reason.
type Note struct {
	Reason string `json:"reason,omitempty" maxLength:"1000" doc:"Kept in the event log."`
}

// Result answers a write that has nothing else to show.
type Result struct {
	Changed bool   `json:"changed"`
	Note    string `json:"note,omitempty" doc:"A sentence that whoever asked should read."`
}

// Resources are amounts of the scalar resources.
type Resources struct {
	CPUs float64 `json:"cpus"`
	Mem  float64 `json:"mem" doc:"MiB"`
	Disk float64 `json:"disk" doc:"MiB"`
	GPUs float64 `json:"gpus"`
}

// Waiting says why some tasks wait.
type Waiting struct {
	Reason string `json:"reason" example:"INSUFFICIENT_MEM"`
	Detail string `json:"detail" doc:"A sentence with amounts."`
	Tasks  int    `json:"tasks"`
	Step   string `json:"step,omitempty"`
}

// Identity describes the caller's token.
type Identity struct {
	Name   string `json:"name"`
	Role   string `json:"role" enum:"read,deploy,operate,admin"`
	Prefix string `json:"prefix,omitempty"`
}
