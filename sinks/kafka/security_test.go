package kafka

import (
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/internal/config"
	"ecad/internal/testserver"
	"ecad/sinks"
	. "ecad/sinks/internal/sinktest"
)

const password = "hunter2-hunter2"

// wantRefusal checks that a probe and a delivery both fail so, and keep the password to themselves.
func wantRefusal(t *testing.T, settings config.Kafka, fault sinks.Fault, phrase string) {
	t.Helper()
	s := open(t, settings)
	_, sendErr := send(t, s, Actions(1, 1, 1)...)
	for _, err := range []error{s.Probe(t.Context()), sendErr} {
		if WantFault(t, err, fault, phrase); strings.Contains(err.Error(), "hunter2") {
			t.Fatalf("the password is in: %v", err)
		}
	}
}

func TestSASL(t *testing.T) {
	cluster := fakeCluster(t, testserver.KafkaOptions{Username: "ecad", Password: password})
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		t.Run(mechanism, func(t *testing.T) {
			settings := newTopic(t, cluster.Kafka, 1)
			wantRefusal(t, settings, sinks.Transient, "tls and sasl")
			settings.SASL = &config.SASL{Mechanism: mechanism, Username: "ecad", Password: password + "!"}
			wantRefusal(t, settings, sinks.BadSink, "SASL authentication failed")
			settings.SASL.Password = password
			s := open(t, settings)
			Must(t, s.Probe(t.Context()))
			mustSend(t, s, Actions(1, 5, 2)...)
			WantOnce(t, Actions(1, 5, 2), kcat(t, settings, "%s", "security.protocol=sasl_plaintext",
				"sasl.mechanism="+strings.ToUpper(mechanism), "sasl.username=ecad", "sasl.password="+password))
		})
	}
	t.Run("a refusal that echoes the password", func(t *testing.T) {
		settings := newTopic(t, cluster.Kafka, 1)
		settings.SASL = &config.SASL{Mechanism: "plain", Username: "ecad", Password: password}
		cluster.Cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			cluster.Cluster.KeepControl()
			reply := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
			reply.ErrorCode, reply.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new(password)
			return reply, nil, true
		})
		wantRefusal(t, settings, sinks.BadSink, "SASL authentication failed")
	})
}

func TestAuthorization(t *testing.T) {
	allow := func(topic string, operation kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: kmsg.ACLResourceTypeTopic, Name: topic, Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: operation, Allow: true}
	}
	cluster := fakeCluster(t, testserver.KafkaOptions{Username: "admin", Password: "admin", More: []kfake.Opt{
		kfake.EnableACLs(), kfake.SeedTopics(1, "writable", "readable", "hidden"),
		kfake.User("PLAIN", "ecad", password,
			allow("writable", kmsg.ACLOperationWrite), allow("readable", kmsg.ACLOperationRead), allow("missing", kmsg.ACLOperationWrite)),
	}})
	settings := config.Kafka{
		Brokers: cluster.Brokers(), CreateTopics: &config.CreateTopics{},
		SASL: &config.SASL{Mechanism: "plain", Username: "ecad", Password: password},
	}
	for topic, phrase := range map[string]string{"readable": "grant ecad's user Write", "hidden": "grant ecad's user Write", "missing": "grant Create"} {
		settings.Topic = topic
		wantRefusal(t, settings, sinks.BadSink, phrase)
	}
	settings.Topic = "writable" // Write alone is enough
	s := open(t, settings)
	Must(t, s.Probe(t.Context()))
	mustSend(t, s, Actions(1, 3, 1)...)
}

func TestTLS(t *testing.T) {
	certificate, err := testserver.NewCertificate(t.TempDir())
	Must(t, err)
	certificate.Server.ClientAuth = tls.RequireAndVerifyClientCert
	cluster := fakeCluster(t, testserver.KafkaOptions{Certificate: certificate})
	settings := newTopic(t, cluster.Kafka, 1)
	if err := open(t, settings).Probe(t.Context()); err == nil || !strings.Contains(err.Error(), "tls") {
		t.Fatalf("without tls: %v", err)
	}
	settings.TLS = &config.TLS{}
	wantRefusal(t, settings, sinks.BadSink, "tls.ca_file")
	settings.TLS.CAFile = config.Path(certificate.CertFile)
	if err := open(t, settings).Probe(t.Context()); err == nil || !strings.Contains(err.Error(), "tls") {
		t.Fatalf("without a client certificate: %v", err)
	}
	settings.TLS.CertFile, settings.TLS.KeyFile = config.Path(certificate.CertFile), config.Path(certificate.KeyFile)
	mustSend(t, open(t, settings), Actions(1, 5, 2)...)
	WantOnce(t, Actions(1, 5, 2), values(t, cluster.Kafka, settings.Topic))
	settings.TLS.ServerName = "another.example"
	wantRefusal(t, settings, sinks.BadSink, "tls.server_name")
}

func TestAnotherKindOfServer(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	defer server.Close()
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	}()
	wantRefusal(t, config.Kafka{Brokers: []string{server.Addr().String()}, Topic: "t"}, sinks.BadSink, "not in Kafka's protocol")
}

func TestEveryMistakeInTheSettingsIsReported(t *testing.T) {
	_, err := New(config.Kafka{
		Brokers: []string{"localhost:9092, localhost", "kafka://ecad:" + password + "@localhost:9092", "localhost:0"},
		Topic:   "a b", Compression: "brotli", CreateTopics: &config.CreateTopics{ReplicationFactor: 1 << 16},
		SASL: &config.SASL{Mechanism: "scram-sha-256", Username: "ecad", Password: password + "\n"},
		TLS:  &config.TLS{CertFile: "cert.pem"},
	})
	for _, phrase := range []string{"entry 2", "entry 3", "entry 4", "valid topic name", "brotli", "replication_factor", "SCRAM forbids", "key_file"} {
		WantFault(t, err, sinks.Transient, phrase)
	}
	if text := err.Error(); strings.Contains(text, "hunter2") || strings.Contains(text, "entry 1") {
		t.Fatal(text)
	}
}
