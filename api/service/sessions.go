package service

import (
	"context"
	"time"

	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/api/failure"
)

// signOutPatience leaves a browser time to try another replica.
const signOutPatience = 3 * time.Second

// CheckSession refuses a session of the caller's token that has been signed out of, on any replica.
func (c Caller) CheckSession(ctx context.Context, session backend.Session) error {
	ended, err := c.service.backend.SignOuts(ctx, c.token.Name)
	if err == nil && ended.Has(session) {
		return failure.Unauthenticated.Errorf("this session has been signed out of")
	}
	return classify(err)
}

// SignOut ends a session of the caller's token on every replica, and so every copy of its cookie.
func (c Caller) SignOut(ctx context.Context, session backend.Session) error {
	if err := c.request.SignOut(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, signOutPatience)
	defer cancel()
	return classify(c.service.backend.SignOut(ctx, c.token.Name, session))
}
