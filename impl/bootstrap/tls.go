package bootstrap

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/youmark/pkcs8"
)

// Credentials are a PE's certificate inputs.
type Credentials struct {
	// Info is "key: value;" text. tlsCert is the certificate's file. tlsCaFile lists the authorities' files, with
	// commas, in the folder tlsCaPath, and tlsCrlFile the revocation lists in tlsCrlPath. tlsPk and tlsPkPwd name files
	// that stand in for an empty Key and Password. packagePath is accepted and not needed.
	Info string
	// Key is the private key in PEM, and Password opens it if it is encrypted.
	Key, Password []byte
	// Decrypt, if it is not nil, turns the stored password into the real one.
	Decrypt func(stored []byte) ([]byte, error)
}

// TLS is what a PE needs for TLS 1.3 in which both sides show a certificate. Any certificate from the authorities will
// do, whatever host it names, since the PEs of a job usually share one.
type TLS struct {
	config      *tls.Config
	authorities *x509.CertPool
	revocations []*x509.RevocationList
}

// NewTLS reads the files. Its errors are ErrInvalid.
func NewTLS(c Credentials) (*TLS, error) {
	t := &TLS{authorities: x509.NewCertPool()}
	if err := t.load(c); err != nil {
		return nil, fmt.Errorf("%w: TLS: %w", ErrInvalid, err)
	}
	return t, nil
}

func (t *TLS) load(c Credentials) error {
	info, err := parseInfo(c.Info)
	if err != nil {
		return err
	}
	if info["tlscert"] == "" || info["tlscafile"] == "" {
		return errors.New("tlsCert and tlsCaFile must be given")
	}
	if err := errors.Join(
		readEach(info["tlscapath"], info["tlscafile"], t.addAuthorities),
		readEach(info["tlscrlpath"], info["tlscrlfile"], t.addRevocations),
	); err != nil {
		return err
	}
	chain, err := os.ReadFile(info["tlscert"])
	if err != nil {
		return err
	}
	key, err := c.privateKey(info)
	if err != nil {
		return err
	}
	own, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return fmt.Errorf("%s and the private key: %w", info["tlscert"], err)
	}
	t.config = &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{own}, SessionTicketsDisabled: true,
		// verify does the checking, for both roles and without a host name.
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true, VerifyConnection: t.verify,
	}
	return nil
}

// parseInfo returns the values by their keys in lower case.
func parseInfo(text string) (map[string]string, error) {
	known := []string{"tlsCaPath", "tlsCaFile", "tlsCert", "tlsPk", "tlsPkPwd", "tlsCrlPath", "tlsCrlFile", "packagePath"}
	info := map[string]string{}
	for entry := range strings.SplitSeq(strings.TrimRight(text, "\x00"), ";") {
		key, value, found := strings.Cut(entry, ":")
		key = strings.TrimSpace(key)
		if found && slices.ContainsFunc(known, func(name string) bool { return strings.EqualFold(name, key) }) {
			info[strings.ToLower(key)] = strings.TrimSpace(value)
		} else if found || key != "" {
			return nil, fmt.Errorf("%.40q is not understood. Write \"key: value;\" with the keys %s", key, strings.Join(known, ", "))
		}
	}
	return info, nil
}

func readEach(folder, names string, use func(content []byte) error) error {
	for name := range strings.SplitSeq(names, ",") {
		name = strings.TrimSpace(name)
		if name == "" {
			continue
		}
		path := filepath.Join(folder, name)
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := use(content); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

func (t *TLS) addAuthorities(content []byte) error {
	if !t.authorities.AppendCertsFromPEM(content) {
		return errors.New("this holds no certificate in PEM")
	}
	return nil
}

func (t *TLS) addRevocations(content []byte) error {
	block, rest := pem.Decode(content)
	if block == nil {
		return errors.New("this holds no revocation list in PEM")
	}
	for ; block != nil; block, rest = pem.Decode(rest) {
		list, err := x509.ParseRevocationList(block.Bytes)
		if err != nil {
			return err
		}
		if !list.NextUpdate.IsZero() && time.Now().After(list.NextUpdate) {
			return errors.New("this revocation list has expired")
		}
		t.revocations = append(t.revocations, list)
	}
	return nil
}

// privateKey returns the key in PEM, decrypted.
func (c Credentials) privateKey(info map[string]string) (key []byte, err error) {
	key = c.Key
	if len(key) == 0 && info["tlspk"] != "" {
		if key, err = os.ReadFile(info["tlspk"]); err != nil {
			return nil, err
		}
	}
	block, rest := pem.Decode(key)
	for block != nil && !strings.HasSuffix(block.Type, "PRIVATE KEY") {
		block, rest = pem.Decode(rest)
	}
	if block == nil {
		return nil, errors.New("no private key in PEM was given")
	}
	legacy := block.Headers["DEK-Info"] != ""
	if !legacy && block.Type != "ENCRYPTED PRIVATE KEY" {
		return key, nil
	}
	password, err := c.password(info)
	if err != nil {
		return nil, err
	}
	plain := &pem.Block{Type: "PRIVATE KEY"}
	if legacy {
		plain.Bytes, err = x509.DecryptPEMBlock(block, password) //nolint:staticcheck // openssl's older format is still in use
	} else if parsed, failure := pkcs8.ParsePKCS8PrivateKey(block.Bytes, password); failure != nil {
		err = failure
	} else {
		plain.Bytes, err = x509.MarshalPKCS8PrivateKey(parsed)
	}
	if err != nil {
		return nil, fmt.Errorf("the password does not open the private key: %w", err)
	}
	return pem.EncodeToMemory(plain), nil
}

func (c Credentials) password(info map[string]string) (password []byte, err error) {
	password = c.Password
	if len(password) == 0 && info["tlspkpwd"] != "" {
		if password, err = os.ReadFile(info["tlspkpwd"]); err != nil {
			return nil, err
		}
		password = bytes.TrimRight(password, "\r\n")
	}
	if len(password) == 0 {
		return nil, errors.New("the private key is encrypted, and no password was given")
	}
	if c.Decrypt != nil {
		if password, err = c.Decrypt(password); err != nil {
			return nil, fmt.Errorf("cannot decrypt the key's password: %w", err)
		}
	}
	return bytes.TrimRight(password, "\x00"), nil
}

func (t *TLS) verify(state tls.ConnectionState) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range state.PeerCertificates[1:] {
		intermediates.AddCert(certificate)
	}
	chains, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{
		Roots: t.authorities, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	if err == nil && slices.ContainsFunc(slices.Concat(chains...), t.revoked) {
		err = errors.New("it has been revoked")
	}
	if err != nil {
		return fmt.Errorf("%w: the certificate shown there is not accepted: %w", errRefused, err)
	}
	return nil
}

func (t *TLS) revoked(certificate *x509.Certificate) bool {
	for _, list := range t.revocations {
		for _, entry := range list.RevokedCertificateEntries {
			if entry.SerialNumber.Cmp(certificate.SerialNumber) == 0 && bytes.Equal(list.RawIssuer, certificate.RawIssuer) {
				return true
			}
		}
	}
	return false
}
