package testserver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// KafkaListener is one of the ways into a broker.
type KafkaListener string

// The listeners. Those with SASL offer PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER.
const (
	Plaintext   KafkaListener = "PLAINTEXT"
	TLS         KafkaListener = "TLS"
	MutualTLS   KafkaListener = "MUTUAL"
	SASL        KafkaListener = "SASL"
	SASLOverTLS KafkaListener = "SASLTLS"
	// ShortSASL cuts a connection that makes a request after ShortSession without having authenticated again.
	ShortSASL KafkaListener = "SHORT"

	controllerListener KafkaListener = "CONTROLLER"
)

// ShortSession is connections.max.reauth.ms on the listener ShortSASL.
const ShortSession = 2 * time.Second

var listenerProtocols = map[KafkaListener]string{
	Plaintext: "PLAINTEXT", TLS: "SSL", MutualTLS: "SSL", SASL: "SASL_PLAINTEXT", SASLOverTLS: "SASL_SSL", ShortSASL: "SASL_PLAINTEXT",
}

func (k *ApacheKafka) listeners() []KafkaListener {
	if len(k.options.Users) == 0 {
		return []KafkaListener{Plaintext}
	}
	return slices.Sorted(maps.Keys(listenerProtocols))
}

// Listener returns each broker's host:port for a listener.
func (k *ApacheKafka) Listener(listener KafkaListener) (addresses []string) {
	for _, node := range k.nodes {
		addresses = append(addresses, node.addresses[listener])
	}
	return addresses
}

// secure makes what the secured listeners need, and returns their settings.
func (k *ApacheKafka) secure() (settings []string, err error) {
	if len(k.options.Users) == 0 {
		return nil, nil
	}
	if k.Certificate, err = NewCertificate(k.dir); err != nil {
		return nil, err
	}
	if k.Issuer, err = StartTokenIssuer(k.options.Users); err != nil {
		return nil, err
	}
	keystore, logins := filepath.Join(k.dir, "keystore.pem"), filepath.Join(k.dir, "jaas.conf")
	key, keyErr := os.ReadFile(k.Certificate.KeyFile)
	cert, certErr := os.ReadFile(k.Certificate.CertFile)
	err = errors.Join(keyErr, certErr, os.WriteFile(keystore, append(key, cert...), 0o600), os.WriteFile(logins, k.logins(), 0o600))
	if err != nil {
		return nil, err
	}
	k.jvmFlags = []string{"-Djava.security.auth.login.config=" + logins, "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" + k.Issuer.keysURL()}
	settings = []string{
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users=User:ANONYMOUS;User:CN=ecad test",
		"ssl.keystore.type=PEM", "ssl.keystore.location=" + keystore,
		"ssl.truststore.type=PEM", "ssl.truststore.location=" + k.Certificate.CertFile,
		MutualTLS.prefix() + "ssl.client.auth=required",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"sasl.oauthbearer.jwks.endpoint.url=" + k.Issuer.keysURL(),
		"sasl.oauthbearer.expected.audience=" + tokenAudience,
		"sasl.oauthbearer.expected.issuer=" + k.Issuer.server.URL,
		"sasl.oauthbearer.clock.skew.seconds=0",
	}
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512", "oauthbearer"} {
		settings = append(settings, fmt.Sprint(ShortSASL.prefix(), mechanism, ".connections.max.reauth.ms=", ShortSession.Milliseconds()))
	}
	const oauth = "org.apache.kafka.common.security.oauthbearer."
	for _, listener := range []KafkaListener{SASL, SASLOverTLS, ShortSASL} {
		settings = append(settings,
			listener.prefix()+"oauthbearer.sasl.jaas.config="+oauth+"OAuthBearerLoginModule required;",
			listener.prefix()+"oauthbearer.sasl.server.callback.handler.class="+oauth+"OAuthBearerValidatorCallbackHandler")
	}
	return settings, nil
}

// prefix begins the name of a setting that holds for this listener alone.
func (l KafkaListener) prefix() string { return "listener.name." + strings.ToLower(string(l)) + "." }

// logins is a JAAS file, which holds PLAIN's passwords.
func (k *ApacheKafka) logins() []byte {
	text := []byte("KafkaServer {\norg.apache.kafka.common.security.plain.PlainLoginModule required")
	for name, password := range k.options.Users {
		text = fmt.Appendf(text, " user_%s=%q", name, password)
	}
	return append(text, ";\norg.apache.kafka.common.security.scram.ScramLoginModule required;\n};\n"...)
}

func (k *ApacheKafka) scramFlags() (flags []string) {
	for name, password := range k.options.Users {
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			flags = append(flags, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, name, password))
		}
	}
	return flags
}

// Allow grants a user operations on a topic, or on all if that is "*".
func (k *ApacheKafka) Allow(user, topic string, operations ...kmsg.ACLOperation) error {
	request := kmsg.NewPtrCreateACLsRequest()
	for _, operation := range operations {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:" + user, Host: "*", Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow,
		})
	}
	reply, err := request.RequestWith(context.Background(), k.admin)
	if err != nil {
		return err
	}
	for _, result := range reply.Results {
		if err := kerr.ErrorForCode(result.ErrorCode); err != nil {
			return err
		}
	}
	return k.AwaitMetadata()
}

// LimitProducer sets a user's quota.
func (k *ApacheKafka) LimitProducer(user string, bytesPerSecond int) error {
	request := kmsg.NewPtrAlterClientQuotasRequest()
	request.Entries = []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &user}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: float64(bytesPerSecond)}},
	}}
	reply, err := request.RequestWith(context.Background(), k.admin)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(reply.Entries[0].ErrorCode); err != nil {
		return err
	}
	return k.AwaitMetadata()
}
