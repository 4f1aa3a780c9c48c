package server

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync"
	"time"
)

// TLSFiles names the PEM files for one side of a connection. Each may be empty.
type TLSFiles struct{ CA, Cert, Key string }

// Config reads the files into a configuration that serves or dials, or returns nil if there are none.
// Errors name the flags that start with flagPrefix.
func (f TLSFiles) Config(flagPrefix string) (*tls.Config, error) {
	if f == (TLSFiles{}) {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.CA != "" {
		pem, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, fmt.Errorf("--%sca: %w", flagPrefix, err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--%sca: %s holds no PEM certificate", flagPrefix, f.CA)
		}
	}
	if (f.Cert == "") != (f.Key == "") {
		return nil, fmt.Errorf("--%[1]scert and --%[1]skey must be given together", flagPrefix)
	}
	if f.Cert != "" {
		pair := &keyPair{files: f}
		if _, err := pair.current(); err != nil {
			return nil, fmt.Errorf("--%[1]scert and --%[1]skey: %[2]w", flagPrefix, err)
		}
		config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.current() }
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.current() }
	}
	return config, nil
}

// keyPair follows a certificate's files, so that renewing it needs no restart.
type keyPair struct {
	files    TLSFiles
	mu       sync.Mutex
	pair     *tls.Certificate
	modified time.Time
}

// current keeps the last good pair while the files disagree, as they do halfway through a renewal.
func (k *keyPair) current() (*tls.Certificate, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	err := k.refresh()
	if k.pair == nil {
		return nil, err
	}
	return k.pair, nil
}

func (k *keyPair) refresh() error {
	info, err := os.Stat(k.files.Cert)
	if err != nil || k.pair != nil && info.ModTime().Equal(k.modified) {
		return err
	}
	pair, err := tls.LoadX509KeyPair(k.files.Cert, k.files.Key)
	if err == nil {
		k.pair, k.modified = &pair, info.ModTime()
	}
	return err
}
