package mesos

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// maxSecret stays below the 128 KiB that Linux allows one variable.
const maxSecret = 120 << 10

func (b *blueprint) readSecrets() error {
	size := 0
	for _, variable := range sortedKeys(b.stage.Secrets) {
		value, err := readSecret(b.config.SecretsDir, b.stage.Secrets[variable])
		if err != nil {
			return err
		}
		b.secrets = append(b.secrets, &pb.Environment_Variable{Name: &variable, Value: &value})
		size += len(value)
	}
	if size > 0 {
		if err := b.stage.CheckLaunchSize(size); err != nil {
			return err
		}
	}
	name := b.docker().Login
	if name == "" {
		return nil
	}
	if b.usesDocker() {
		return errors.New("docker.login needs `containerizer: mesos`; the Docker containerizer takes its logins from the agent's --docker_config")
	}
	login, err := readSecret(b.config.SecretsDir, name)
	b.login = []byte(login)
	return err
}

// CheckSecret returns why a launch could not use a secret of the directory, or nil.
func CheckSecret(dir, name string) error {
	if _, err := readSecretFile(dir, name); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("secret %q is not in this replica's secrets directory", name)
	}
	_, err := readSecret(dir, name)
	return err
}

// readSecret drops what editors add: a byte order mark, and the last line's ending. Its errors never hold the value.
func readSecret(dir, name string) (string, error) {
	data, err := readSecretFile(dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("secret %q is not in the leader's secrets directory", name)
	} else if err != nil {
		return "", fmt.Errorf("secret %q cannot be read: %w", name, err)
	}
	value := strings.TrimPrefix(string(data), "\uFEFF")
	if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
		return "", fmt.Errorf("secret %q is not UTF-8 text: save it as UTF-8, or in base64 if it is binary", name)
	}
	return strings.TrimSuffix(strings.TrimSuffix(value, "\n"), "\r"), nil
}

func readSecretFile(dir, name string) ([]byte, error) {
	if dir == "" {
		return nil, errors.New("no secrets directory is set")
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	switch info, err := root.Stat(name); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > maxSecret:
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", info.Size(), maxSecret)
	}
	return root.ReadFile(name)
}
