package mesostest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"
)

// setUpTLS makes one self-signed certificate for all daemons. Everything else is as Mesos has it by default, its ciphers included.
func (c *Cluster) setUpTLS() {
	c.t.Helper()
	if !c.agentKnows("jwt_secret_key") {
		c.t.Skip("needs a Mesos that was built with SSL")
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	c.check(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "mesostest"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.ParseIP(c.ip)},
	}
	for i := range c.options.Agents {
		template.DNSNames = append(template.DNSNames, fmt.Sprint("agent-", i+1))
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	c.check(err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	c.CAFile = c.write("tls.crt", string(certificate))
	keyFile := c.write("tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	// Executors need them too, and run as their tasks' users.
	c.check(os.Chmod(c.CAFile, 0o644))
	c.check(os.Chmod(keyFile, 0o644))
	c.env = map[string]string{"LIBPROCESS_SSL_ENABLED": "1", "LIBPROCESS_SSL_CERT_FILE": c.CAFile, "LIBPROCESS_SSL_KEY_FILE": keyFile}

	config := &tls.Config{RootCAs: x509.NewCertPool(), CipherSuites: []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_128_CBC_SHA}}
	config.RootCAs.AppendCertsFromPEM(certificate)
	c.client.Transport = &http.Transport{DisableKeepAlives: true, TLSClientConfig: config}
}

// tlsFlags close all of an agent's APIs. Its executors get in with tokens, which only a build with SSL can sign.
func (c *Cluster) tlsFlags(a *Agent) []string {
	env := object{"PATH": os.Getenv("PATH")}
	for name, value := range c.env {
		env[name] = value
	}
	flags := []string{"--executor_environment_variables=" + string(c.marshal(env))}
	if c.options.Principal != "" {
		flags = append(flags, "--authenticate_http_readwrite", "--authenticate_http_executors", "--jwt_secret_key="+c.write(a.Host+".jwt", rand.Text()))
	}
	return flags
}
