package cli

import (
	"bufio"
	"context"
	"errors"
	"os"
	"strings"
)

// Confirm asks whether to go on, and returns an error unless the answer is yes.
func (a *App) Confirm(ctx context.Context) error {
	a.Err.Linef("Type yes to go on.")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no input is no consent
		answers <- answer
	}()
	select {
	case answer := <-answers:
		if strings.EqualFold(strings.TrimSpace(answer), "yes") {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("not confirmed, so the cluster was not touched; --yes skips the question")
}
