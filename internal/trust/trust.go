// Package trust reads the authorities that a URL's ca option names.
package trust

import (
	"crypto/x509"
	"fmt"
	"os"
)

// Authorities reads a file of PEM certificates. Without a path it returns nil, which stands for the system's.
func Authorities(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(path)
	if pool := x509.NewCertPool(); err == nil && pool.AppendCertsFromPEM(pem) {
		return pool, nil
	}
	return nil, fmt.Errorf("ca %q: not a readable file of PEM certificates", path)
}
