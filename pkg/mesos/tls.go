package mesos

import "crypto/tls"

// clientTLS returns a copy of the TLS settings that can also reach a Mesos whose ciphers are left at their default.
// Go offers none of those by itself, since they lack forward secrecy. They come last, after all that it does offer.
func (c *Config) clientTLS() *tls.Config {
	config := c.TLS.Clone()
	if config == nil {
		config = &tls.Config{}
	}
	if config.CipherSuites == nil {
		for _, suite := range tls.CipherSuites() {
			config.CipherSuites = append(config.CipherSuites, suite.ID)
		}
		config.CipherSuites = append(config.CipherSuites, tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA)
	}
	return config
}
