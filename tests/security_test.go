//go:build integration

package tests

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"gpucast/internal/kafka/topics"
)

func secretFile(t *testing.T, secret string) string {
	path := filepath.Join(t.TempDir(), "secret")
	check(os.WriteFile(path, []byte(secret+"\n"), 0o600))
	return path
}

func certificate(name string) string { return filepath.Join(theStack.certificates, name+".pem") }

func expectNoSecret(t *testing.T, secret string, processes ...*process) {
	t.Helper()
	for _, p := range processes {
		if strings.Contains(p.log(), secret) {
			t.Errorf("the log has the password:\n%s", p.log())
		}
	}
}

// allowAnn gives the SASL user the rights that docs/kafka.md lists, and no others.
func (d *deployment) allowAnn() {
	for _, acls := range []*kadm.ACLBuilder{
		kadm.NewACLs().Topics(d.Conn.Name("")).Operations(kadm.OpCreate, kadm.OpRead, kadm.OpWrite, kadm.OpDescribeConfigs),
		kadm.NewACLs().Groups(d.Conn.Name("")).Operations(kadm.OpRead),
		kadm.NewACLs().TransactionalIDs(d.Conn.Name("")).Operations(kadm.OpWrite),
	} {
		must(d.Admin.CreateACLs(d.t.Context(), acls.Allow("User:ann").AllowHosts().ResourcePatternType(kadm.ACLPatternPrefixed)))
	}
}

// serve uses franz-go, and fleet and tail use kafka-go.
func TestBothKafkaClientsSignIn(t *testing.T) {
	admin := newDeployment(t).Admin
	sasl := func(mechanism string) []string {
		return []string{"--brokers", theStack.sasl, "--kafka-tls-ca", certificate("ca"), "--kafka-sasl", mechanism, "--kafka-user", "ann", "--kafka-password-file", secretFile(t, testPassword)}
	}
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		check(must(admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "ann", Mechanism: mechanism, Iterations: 4096, Password: testPassword}})).Error())
	}
	for name, flags := range map[string][]string{
		"mutual TLS": {"--brokers", theStack.mutualTLS, "--kafka-tls-ca", certificate("ca"), "--kafka-tls-cert", certificate("client"), "--kafka-tls-key", certificate("client")},
		"PLAIN":      sasl("plain"), "SCRAM-SHA-256": sasl("SCRAM-SHA-256"), "SCRAM-SHA-512": sasl("scram-sha-512"),
	} {
		t.Run(name, func(t *testing.T) {
			d := newDeployment(t)
			d.allowAnn()
			with := func(args ...string) *process { return d.start(slices.Concat(args, flags)...) }
			tail := with("tail", "placements", "--count", "1")
			tail.await("the topic does not exist")
			serve := with("serve", "--sample-partitions", "1", "--job-partitions", "1").awaitReady()
			fleet := with("fleet", "--duration", "20m", "--speed", "2000")
			fleet.expectExit(0)
			tail.expectExit(0)
			tail.await("placement fleet/")
			serve.stop()
			expectNoSecret(t, testPassword, serve, fleet, tail)
		})
	}
}

func TestAFailedSignInToKafkaNamesItsCause(t *testing.T) {
	d := newDeployment(t)
	const wrong = "not the password"
	trusted := []string{"--kafka-tls-ca", certificate("ca")}
	signIn := func(password string) []string {
		return append([]string{theStack.sasl, "--kafka-sasl", "plain", "--kafka-user", "ann", "--kafka-password-file", secretFile(t, password)}, trusted...)
	}
	for cause, flags := range map[string][]string{
		"unknown authority; give that with --kafka-tls-ca": {theStack.sasl, "--kafka-tls"},
		"is for another name":                              append([]string{theStack.sasl, "--kafka-tls-server-name", "other.invalid"}, trusted...),
		"wants a client certificate|other TLS or sign-in":  append([]string{theStack.mutualTLS}, trusted...),
		"speaks TLS on that port|other TLS or sign-in":     {theStack.sasl},
		"other TLS or sign-in":                             append([]string{theStack.kafka}, trusted...),
		"refused the user or password":                     signIn(wrong),
		"its ACLs do not let this user":                    signIn(testPassword),
	} {
		for _, command := range []string{"serve", "tail"} {
			p := d.start(slices.Concat([]string{command, "--brokers"}, flags)...)
			p.await("broker at " + flags[0] + ": [^(]*(" + cause + ")")
			p.stop()
			expectNoSecret(t, wrong, p)
		}
	}
}

// terminateTLS stands in front of ClickHouse, whose embedded engine has no TLS port.
func terminateTLS(t *testing.T) string {
	pair := must(tls.LoadX509KeyPair(certificate("server"), certificate("server")))
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(must(os.ReadFile(certificate("ca"))))
	listener := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: authorities, ClientAuth: tls.RequireAndVerifyClientCert}))
	t.Cleanup(func() { check(listener.Close()) })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_, _ = to.Close(), from.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := new(net.Dialer).DialContext(t.Context(), "tcp", theStack.clickhouse); err == nil {
				go relay(server, client)
				go relay(client, server)
			}
		}
	}()
	return listener.Addr().String()
}

func TestClickHouseOverTLSWithAPassword(t *testing.T) {
	d := newDeployment(t)
	address := terminateTLS(t)
	secure := []string{"--clickhouse-tls-ca", certificate("ca"), "--clickhouse-tls-cert", certificate("client"), "--clickhouse-tls-key", certificate("client")}
	for cause, flags := range map[string][]string{
		// Over HTTP, since a failed sign-in on its native port ends the embedded engine.
		"refused the user or password": {"http://ann:hunter2@" + theStack.http},
		"unknown authority":            {"clickhouse://ann:hunter2@" + address + "?secure=true"},
		"speaks HTTP or TLS":           {"clickhouse://ann:hunter2@" + theStack.http},
	} {
		p := d.start(slices.Concat([]string{"serve", "--roles", "clickhouse", "--clickhouse"}, flags)...)
		p.await(`ClickHouse at 127.0.0.1:\d+: [^(]*` + cause)
		if _, why := p.probe("/readyz"); strings.Contains(why, "hunter2") {
			t.Errorf("readyz has the password: %s", why)
		}
		p.stop()
		expectNoSecret(t, "hunter2", p)
	}
	for i, flags := range [][]string{append([]string{address + "/" + d.name}, secure...), {"http://" + theStack.http + "/" + d.name}} {
		p := d.start(slices.Concat([]string{"serve", "--clickhouse-user", "ann", "--clickhouse-password-file", secretFile(t, testPassword), "--clickhouse"}, flags)...)
		send(t, d.Broker, liveJob(strings.Repeat("1", i+1), today))
		d.Settle(allGroups...)
		d.expectSQL("SELECT count() FROM sizings", i+1)
		p.stop()
		expectNoSecret(t, testPassword, p)
	}
}

func TestAnImportPublishesNoSecretAndNoName(t *testing.T) {
	d, path := newDeployment(t), filepath.Join(t.TempDir(), "jobs.jsonl")
	const row = `{"job_id": "%[1]d", "user": "annabel", "submit": "2026-03-0%[1]dT00:00:00Z", "start": "2026-03-0%[1]dT00:00:00Z", "end": "2026-03-0%[1]dT01:00:00Z",
		"peak_mem_bytes": 5, "script": "DB_PASSWORD=hunter%[1]d /home/annabel/train"}`
	check(os.WriteFile(path, []byte(strings.ReplaceAll(fmt.Sprintf(row, 1), "\n", "")+"\n"+strings.ReplaceAll(fmt.Sprintf(row, 2), "\n", "")), 0o600))
	p := d.serve()
	d.run("import", path)
	d.Settle(allGroups...)
	for _, topic := range []string{topics.Jobs, topics.ClusterChangelog, topics.Results} {
		for _, r := range d.Read(topic) {
			if text := string(r.Key) + string(r.Value); strings.Contains(text, "hunter") || strings.Contains(text, "annabel") {
				t.Fatalf("%s has %q", topic, text)
			}
		}
	}
	// Scripts that differ only in a secret are the same work.
	d.expectSQL("SELECT user, 'annabel', mem_route FROM jobs JOIN sizings USING id WHERE jobs.job_id = '2'", strings.TrimSpace(d.run("pseudonym", "annabel")), "history")
	d.run("import", path, "--pseudonym-key-file", secretFile(t, "another key, long enough"))
	d.Settle("cluster")
	if _, metrics := p.probe("/metrics"); !strings.Contains(metrics, `reason="jobs.pseudonym_key_changes",stage="cluster"} 1`) {
		t.Error("a second key went unnoticed")
	}
}
