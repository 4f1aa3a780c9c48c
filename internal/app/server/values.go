package server

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/berth-scheduler/berth/internal/base/spelling"
)

// spelled is a flag's value that is read as in a job file, and handed on in the one form that pflag takes.
type spelled[T any] struct {
	pflag.Value
	read func(string) (T, error)
}

func (s spelled[T]) Set(text string) error {
	value, err := s.read(text)
	if err != nil {
		return err
	}
	return s.Value.Set(fmt.Sprint(value))
}

// acceptUsualSpellings holds for the command line, the environment and the file alike, since all set the same flag.
func acceptUsualSpellings(flag *pflag.Flag) {
	switch flag.Value.Type() {
	case "bool":
		flag.Value = spelled[bool]{flag.Value, spelling.YesOrNo}
	case "duration":
		flag.Value = spelled[time.Duration]{flag.Value, spelling.TypedDuration}
	case "float64":
		flag.Value = spelled[float64]{flag.Value, spelling.Fraction}
	}
}
