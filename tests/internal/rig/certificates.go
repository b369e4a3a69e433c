//go:build integration

package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// writeCertificates makes an authority, ca.pem, and from it server.pem and client.pem, which also hold their keys.
func writeCertificates(dir string) {
	check(os.MkdirAll(dir, 0o700))
	var authority *x509.Certificate
	var authorityKey *ecdsa.PrivateKey
	for _, name := range []string{"ca", "server", "client"} {
		key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
		certificate := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
			IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, BasicConstraintsValid: true, IsCA: name == "ca",
		}
		var text []byte
		if certificate.IsCA {
			certificate.KeyUsage, authority, authorityKey = x509.KeyUsageCertSign, certificate, key
		} else {
			text = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
		}
		signed := must(x509.CreateCertificate(rand.Reader, certificate, authority, &key.PublicKey, authorityKey))
		check(os.WriteFile(filepath.Join(dir, name+".pem"), append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})...), 0o600))
	}
}
