package bootstrap

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"
)

const revokedSerial = 13

// authority issues certificates into a folder.
type authority struct {
	t           *testing.T
	folder      string
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

func (a *authority) write(name, kind string, content []byte, err error) {
	require.NoError(a.t, err)
	require.NoError(a.t, os.WriteFile(filepath.Join(a.folder, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600))
}

// sign makes the authority's own certificate on the first call.
func (a *authority) sign(name string, serial int64) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(a.t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(serial), Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour),
		IsCA: a.key == nil, BasicConstraintsValid: true, SubjectKeyId: []byte(name),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
	}
	if a.key == nil {
		a.certificate, a.key = template, key
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	a.write(name, "CERTIFICATE", signed, err)
	return key
}

func newAuthority(t *testing.T) *authority {
	a := &authority{t: t, folder: t.TempDir()}
	a.sign("ca.pem", 1)
	list, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: big.NewInt(1), NextUpdate: time.Now().Add(time.Hour),
		RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: big.NewInt(revokedSerial), RevocationTime: time.Now()}},
	}, a.certificate, a.key)
	a.write("crl.pem", "X509 CRL", list, err)
	return a
}

func (a *authority) credentials(serial int64) Credentials {
	name := fmt.Sprint(serial)
	key, err := pkcs8.MarshalPrivateKey(a.sign(name+".crt", serial), []byte("SESAME"), nil)
	a.write(name+".key", "ENCRYPTED PRIVATE KEY", key, err)
	return Credentials{
		Info: fmt.Sprintf(" tlsCaPath: %[1]s; tlsCaFile: ca.pem, ca.pem;\r\n TLSCERT:%[1]s/%[2]s.crt; tlsPk: %[1]s/%[2]s.key;"+
			"tlsCrlPath: %[1]s; tlsCrlFile: crl.pem; packagePath: /usr/lib;", a.folder, name),
		Password: []byte("sesame"), Decrypt: func(stored []byte) ([]byte, error) { return bytes.ToUpper(stored), nil },
	}
}

func (a *authority) issue(serial int64) *TLS {
	loaded, err := NewTLS(a.credentials(serial))
	require.NoError(a.t, err)
	return loaded
}

func TestTLS(t *testing.T) {
	a := newAuthority(t)
	good := a.issue(2)
	checkSessions(t, func(t *testing.T, n int) []Session {
		address, _ := reserve(t)
		return mustJoinAll(t, n, func(o Options) (Session, error) {
			o.TLS = good
			return Rendezvous(address, o)
		})
	})
	refused := map[string]*TLS{"has TLS on": nil, "does not accept": a.issue(revokedSerial), "not accepted": newAuthority(t).issue(2)}
	address, _ := reserve(t)
	closeAll(t, mustJoinAll(t, 2, func(o Options) (Session, error) {
		for message, bad := range refused {
			if o.TLS = bad; o.Rank == 1 {
				_, err := Rendezvous(address, o)
				assert.ErrorContains(t, err, message)
			}
		}
		o.TLS = good
		return Rendezvous(address, o)
	}))
}

func TestBadCredentials(t *testing.T) {
	good := newAuthority(t).credentials(2)
	for message, spoil := range map[string]func(*Credentials){
		"does not open":  func(c *Credentials) { c.Decrypt = nil },
		"no password":    func(c *Credentials) { c.Password = nil },
		"no private key": func(c *Credentials) { c.Key = []byte("text") },
		"tlsCertificate": func(c *Credentials) { c.Info += "tlsCertificate: x" },
		"absent.pem":     func(c *Credentials) { c.Info += "tlsCaFile: absent.pem" },
		"must be given":  func(c *Credentials) { c.Info = "" },
	} {
		c := good
		spoil(&c)
		_, err := NewTLS(c)
		assert.ErrorIs(t, err, ErrInvalid)
		assert.ErrorContains(t, err, message)
	}
}
