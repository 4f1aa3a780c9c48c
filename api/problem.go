package api

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
)

// huma takes these two settings only as variables.
func init() {
	huma.NewError = invalid
	huma.DefaultArrayNullable = false
}

const maxCauses = 10

// invalid makes huma's own errors like ours, whose detail alone names every cause.
func invalid(status int, message string, errs ...error) huma.StatusError {
	if status == http.StatusUnprocessableEntity {
		status = http.StatusBadRequest
	}
	var causes []string
	for _, err := range errs[:min(len(errs), maxCauses)] {
		cause := err.Error()
		if d, ok := errors.AsType[*huma.ErrorDetail](err); ok {
			cause = d.Location + ": " + d.Message
			if text, _ := d.Value.(string); text != "" && d.Location != "body" {
				cause += fmt.Sprintf(", got %.80q", text)
			}
		}
		causes = append(causes, cause)
	}
	if len(causes) > 0 {
		message = strings.Join(causes, "; ")
	}
	return v1.Problemf(status, "%s", failure.Clip(message))
}

var statuses = map[failure.Kind]int{
	failure.Internal:        http.StatusInternalServerError,
	failure.BadInput:        http.StatusBadRequest,
	failure.Unauthenticated: http.StatusUnauthorized,
	failure.Forbidden:       http.StatusForbidden,
	failure.NotFound:        http.StatusNotFound,
	failure.Conflict:        http.StatusConflict,
	failure.Stale:           http.StatusPreconditionFailed,
	failure.Full:            http.StatusInsufficientStorage,
	failure.TooMany:         http.StatusTooManyRequests,
	failure.TooLarge:        http.StatusRequestEntityTooLarge,
	failure.TooEarly:        http.StatusTooEarly,
	failure.AgentFailed:     http.StatusBadGateway,
	failure.Unsupported:     http.StatusNotImplemented,
	failure.Unavailable:     http.StatusServiceUnavailable,
}

// Problem says what an error means in HTTP's terms. It logs one that is Berth's own fault.
func Problem(err error, log hclog.Logger) *v1.Problem {
	if problem, ok := errors.AsType[*v1.Problem](err); ok {
		return problem
	}
	kind := failure.KindOf(err)
	if kind == failure.Internal {
		log.Error("a request failed", "error", err)
	}
	problem := v1.Problemf(statuses[kind], "%v", err)
	problem.RetryAfter = int(math.Ceil(failure.RetryAfter(err).Seconds()))
	return problem
}

// refuse answers with an error, outside a route's handler.
func (s *server) refuse(ctx huma.Context, err error) {
	problem := Problem(err, s.service.Logger)
	ctx.SetHeader("Content-Type", problem.ContentType(""))
	if problem.Status == http.StatusUnauthorized {
		ctx.SetHeader("WWW-Authenticate", `Bearer realm="berth"`)
	}
	for name, values := range problem.GetHeaders() {
		ctx.SetHeader(name, values[0])
	}
	ctx.SetStatus(problem.Status)
	_ = huma.DefaultJSONFormat.Marshal(ctx.BodyWriter(), problem)
}
