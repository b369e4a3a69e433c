//go:build integration

package integration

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
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

func secretFile(t *testing.T, secret string) string {
	path := filepath.Join(t.TempDir(), "secret")
	check(os.WriteFile(path, []byte(secret+"\n"), 0o600))
	return path
}

func certificate(name string) string { return filepath.Join(rig.Stack.Certificates, name+".pem") }

func expectNoSecret(t *testing.T, secret string, processes ...*rig.Process) {
	t.Helper()
	for _, p := range processes {
		if strings.Contains(p.Log(), secret) {
			t.Errorf("the log has the password:\n%s", p.Log())
		}
	}
}

// allowAnn gives the SASL user the rights that docs/kafka.md lists, and no others.
func allowAnn(d *rig.Deployment) {
	for _, acls := range []*kadm.ACLBuilder{
		kadm.NewACLs().Topics(d.Conn.Name("")).Operations(kadm.OpCreate, kadm.OpRead, kadm.OpWrite, kadm.OpDescribeConfigs),
		kadm.NewACLs().Groups(d.Conn.Name("")).Operations(kadm.OpRead),
		kadm.NewACLs().TransactionalIDs(d.Conn.Name("")).Operations(kadm.OpWrite),
	} {
		must(d.Admin.CreateACLs(d.T.Context(), acls.Allow("User:ann").AllowHosts().ResourcePatternType(kadm.ACLPatternPrefixed)))
	}
}

// serve uses franz-go, and fleet and tail use kafka-go.
func TestBothKafkaClientsSignIn(t *testing.T) {
	admin := rig.NewDeployment(t).Admin
	sasl := func(mechanism string) []string {
		return []string{"--brokers", rig.Stack.SASL, "--kafka-tls-ca", certificate("ca"), "--kafka-sasl", mechanism, "--kafka-user", "ann", "--kafka-password-file", secretFile(t, rig.TestPassword)}
	}
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		check(must(admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "ann", Mechanism: mechanism, Iterations: 4096, Password: rig.TestPassword}})).Error())
	}
	for name, flags := range map[string][]string{
		"mutual TLS": {"--brokers", rig.Stack.MutualTLS, "--kafka-tls-ca", certificate("ca"), "--kafka-tls-cert", certificate("client"), "--kafka-tls-key", certificate("client")},
		"PLAIN":      sasl("plain"), "SCRAM-SHA-256": sasl("SCRAM-SHA-256"), "SCRAM-SHA-512": sasl("scram-sha-512"),
	} {
		t.Run(name, func(t *testing.T) {
			d := rig.NewDeployment(t)
			allowAnn(d)
			with := func(args ...string) *rig.Process { return d.Start(slices.Concat(args, flags)...) }
			tail := with("tail", "placements", "--count", "1")
			tail.Await("the topic does not exist")
			serve := with("serve", "--sample-partitions", "1", "--job-partitions", "1").AwaitReady()
			fleet := with("fleet", "--duration", "20m", "--speed", "2000")
			fleet.ExpectExit(0)
			tail.ExpectExit(0)
			tail.Await("placement fleet/")
			serve.Stop()
			expectNoSecret(t, rig.TestPassword, serve, fleet, tail)
		})
	}
}

func TestAFailedSignInToKafkaNamesItsCause(t *testing.T) {
	d := rig.NewDeployment(t)
	const wrong = "not the password"
	trusted := []string{"--kafka-tls-ca", certificate("ca")}
	signIn := func(password string) []string {
		return append([]string{rig.Stack.SASL, "--kafka-sasl", "plain", "--kafka-user", "ann", "--kafka-password-file", secretFile(t, password)}, trusted...)
	}
	for cause, flags := range map[string][]string{
		"unknown authority; give that with --kafka-tls-ca": {rig.Stack.SASL, "--kafka-tls"},
		"is for another name":                              append([]string{rig.Stack.SASL, "--kafka-tls-server-name", "other.invalid"}, trusted...),
		"wants a client certificate|other TLS or sign-in":  append([]string{rig.Stack.MutualTLS}, trusted...),
		"speaks TLS on that port|other TLS or sign-in":     {rig.Stack.SASL},
		"other TLS or sign-in":                             append([]string{rig.Stack.Kafka}, trusted...),
		"refused the user or password":                     signIn(wrong),
		"its ACLs do not let this user":                    signIn(rig.TestPassword),
	} {
		for _, command := range []string{"serve", "tail"} {
			p := d.Start(slices.Concat([]string{command, "--brokers"}, flags)...)
			p.Await("broker at " + flags[0] + ": [^(]*(" + cause + ")")
			p.Stop()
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
			if server, err := new(net.Dialer).DialContext(t.Context(), "tcp", rig.Stack.ClickHouse); err == nil {
				go relay(server, client)
				go relay(client, server)
			}
		}
	}()
	return listener.Addr().String()
}

func TestClickHouseOverTLSWithAPassword(t *testing.T) {
	d := rig.NewDeployment(t)
	address := terminateTLS(t)
	secure := []string{"--clickhouse-tls-ca", certificate("ca"), "--clickhouse-tls-cert", certificate("client"), "--clickhouse-tls-key", certificate("client")}
	for cause, flags := range map[string][]string{
		// Over HTTP, since a failed sign-in on its native port ends the embedded engine.
		"refused the user or password": {"http://ann:hunter2@" + rig.Stack.HTTP},
		"unknown authority":            {"clickhouse://ann:hunter2@" + address + "?secure=true"},
		"speaks HTTP or TLS":           {"clickhouse://ann:hunter2@" + rig.Stack.HTTP},
	} {
		p := d.Start(slices.Concat([]string{"serve", "--roles", "clickhouse", "--clickhouse"}, flags)...)
		p.Await(`ClickHouse at 127.0.0.1:\d+: [^(]*` + cause)
		if _, why := p.Probe("/readyz"); strings.Contains(why, "hunter2") {
			t.Errorf("readyz has the password: %s", why)
		}
		p.Stop()
		expectNoSecret(t, "hunter2", p)
	}
	for i, flags := range [][]string{append([]string{address + "/" + d.Name}, secure...), {"http://" + rig.Stack.HTTP + "/" + d.Name}} {
		p := d.Start(slices.Concat([]string{"serve", "--clickhouse-user", "ann", "--clickhouse-password-file", secretFile(t, rig.TestPassword), "--clickhouse"}, flags)...)
		kit.Send(t, d.Broker, kit.LiveJob(strings.Repeat("1", i+1), kit.Today))
		d.Settle(rig.AllGroups...)
		d.ExpectSQL("SELECT count() FROM sizings", i+1)
		p.Stop()
		expectNoSecret(t, rig.TestPassword, p)
	}
}

func TestAnImportPublishesNoSecretAndNoName(t *testing.T) {
	d, path := rig.NewDeployment(t), filepath.Join(t.TempDir(), "jobs.jsonl")
	const row = `{"job_id": "%[1]d", "user": "annabel", "submit": "2026-03-0%[1]dT00:00:00Z", "start": "2026-03-0%[1]dT00:00:00Z", "end": "2026-03-0%[1]dT01:00:00Z",
		"peak_mem_bytes": 5, "script": "DB_PASSWORD=hunter%[1]d /home/annabel/train"}`
	check(os.WriteFile(path, []byte(strings.ReplaceAll(fmt.Sprintf(row, 1), "\n", "")+"\n"+strings.ReplaceAll(fmt.Sprintf(row, 2), "\n", "")), 0o600))
	p := d.Serve()
	d.Run("import", path)
	d.Settle(rig.AllGroups...)
	for _, topic := range []string{topics.Jobs, topics.ClusterChangelog, topics.Results} {
		for _, r := range d.Read(topic) {
			if text := string(r.Key) + string(r.Value); strings.Contains(text, "hunter") || strings.Contains(text, "annabel") {
				t.Fatalf("%s has %q", topic, text)
			}
		}
	}
	// Scripts that differ only in a secret are the same work.
	d.ExpectSQL("SELECT user, 'annabel', mem_route FROM jobs JOIN sizings USING id WHERE jobs.job_id = '2'", strings.TrimSpace(d.Run("pseudonym", "annabel")), "history")
	d.Run("import", path, "--pseudonym-key-file", secretFile(t, "another key, long enough"))
	d.Settle("cluster")
	if _, metrics := p.Probe("/metrics"); !strings.Contains(metrics, `reason="jobs.pseudonym_key_changes",stage="cluster"} 1`) {
		t.Error("a second key went unnoticed")
	}
}
