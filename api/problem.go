package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/scheduler"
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
	return v1.Problemf(status, "%s", message)
}

var refusalStatus = map[scheduler.RefusalKind]int{
	scheduler.NotFound: http.StatusNotFound,
	scheduler.BadInput: http.StatusBadRequest,
	scheduler.Conflict: http.StatusConflict,
	scheduler.Stale:    http.StatusPreconditionFailed,
	scheduler.Full:     http.StatusInsufficientStorage,
}

// problem says what an error means to the caller.
func (s *server) problem(err error) *v1.Problem {
	if problem, ok := errors.AsType[*v1.Problem](err); ok {
		return problem
	}
	if refusal, ok := errors.AsType[*scheduler.Refusal](err); ok && refusalStatus[refusal.Kind] != 0 {
		return v1.Problemf(refusalStatus[refusal.Kind], "%s", refusal.Message)
	}
	switch {
	case errors.Is(err, ErrUnavailable), errors.Is(err, context.Canceled):
		return v1.Problemf(http.StatusServiceUnavailable, "%v", err)
	case errors.Is(err, context.DeadlineExceeded):
		return v1.Problemf(http.StatusServiceUnavailable, "etcd or the leader did not answer in time: %v", err)
	}
	s.Logger.Error("a request failed", "error", err)
	return v1.Problemf(http.StatusInternalServerError, "%v", err)
}

func badInput(format string, args ...any) error {
	return v1.Problemf(http.StatusBadRequest, format, args...)
}

// refuse answers with an error, outside a route's handler.
func (s *server) refuse(ctx huma.Context, err error) {
	problem := s.problem(err)
	ctx.SetHeader("Content-Type", problem.ContentType(""))
	if problem.Status == http.StatusUnauthorized {
		ctx.SetHeader("WWW-Authenticate", `Bearer realm="berth"`)
	}
	ctx.SetStatus(problem.Status)
	_ = huma.DefaultJSONFormat.Marshal(ctx.BodyWriter(), problem)
}
