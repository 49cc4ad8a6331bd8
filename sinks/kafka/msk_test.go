package kafka

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/internal/config"
	"ecad/internal/testing/testserver"
	"ecad/sinks"
	. "ecad/sinks/internal/sinktest"
)

const accessKey, sessionToken, region = "AKIDTEST", "hunter2/session+token=", "eu-west-1"

// staticAWS leaves AWS's credential chain nothing but these keys, so that it contacts no host.
func staticAWS(t *testing.T, secret string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	absent := filepath.Join(t.TempDir(), "absent")
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": absent, "AWS_SHARED_CREDENTIALS_FILE": absent,
		"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secret, "AWS_SESSION_TOKEN": sessionToken,
	} {
		t.Setenv(name, value)
	}
}

// signedForMSK verifies a token as a URL presigned by Signature Version 4, without AWS's code.
func signedForMSK(token string) bool {
	text, _ := base64.RawURLEncoding.DecodeString(token)
	signed, err := url.Parse(string(text))
	if err != nil {
		return false
	}
	query := signed.Query()
	signature, date := query.Get("X-Amz-Signature"), query.Get("X-Amz-Date")
	query.Del("X-Amz-Signature")
	query.Del("User-Agent")
	scope := fmt.Sprintf("%.8s/%s/kafka-cluster/aws4_request", date, region)
	request := fmt.Appendf(nil, "GET\n/\n%s\nhost:kafka.%s.amazonaws.com\n\nhost\n%x", query.Encode(), region, sha256.Sum256(nil))
	digest := []byte("AWS4" + password)
	for _, part := range append(strings.Split(scope, "/"), fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", date, scope, sha256.Sum256(request))) {
		mac := hmac.New(sha256.New, digest)
		mac.Write([]byte(part))
		digest = mac.Sum(nil)
	}
	return signature == fmt.Sprintf("%x", digest) && query.Get("Action") == "kafka-cluster:Connect" &&
		query.Get("X-Amz-Credential") == accessKey+"/"+scope && query.Get("X-Amz-Security-Token") == sessionToken
}

func mockMSK(t *testing.T) *testserver.FakeKafka {
	cluster := fakeCluster(t, testserver.KafkaOptions{Brokers: 1})
	cluster.Cluster.ControlKey(kmsg.SASLHandshake.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.Cluster.KeepControl()
		reply := request.ResponseKind().(*kmsg.SASLHandshakeResponse)
		if request.(*kmsg.SASLHandshakeRequest).Mechanism != "OAUTHBEARER" {
			reply.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		}
		return reply, nil, true
	})
	cluster.Cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.Cluster.KeepControl()
		reply, message := request.ResponseKind().(*kmsg.SASLAuthenticateResponse), string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
		if !signedForMSK(strings.TrimSuffix(strings.TrimPrefix(message, "n,,\x01auth=Bearer "), "\x01\x01")) {
			reply.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		return reply, nil, true
	})
	return cluster
}

func TestMSKTokensAreSigned(t *testing.T) {
	staticAWS(t, password)
	cluster := mockMSK(t)
	settings := newTopic(t, cluster.Kafka, 1)
	settings.SASL = &config.SASL{Mechanism: "aws-msk-iam", Region: region}
	s := open(t, settings)
	Must(t, s.Probe(t.Context()))
	mustSend(t, s, Actions(1, 3, 1)...)
	WantOnce(t, Actions(1, 3, 1), values(t, cluster.Kafka, settings.Topic))

	settings.SASL.Region = "us-east-1"
	wantRefusal(t, settings, sinks.BadSink, "sasl.region")
	settings.SASL.Region = region
	staticAWS(t, password+"!")
	wantRefusal(t, settings, sinks.BadSink, "kafka-cluster:Connect")

	// The chain fails on a config that it cannot use, even with keys at hand.
	t.Setenv("AWS_MAX_ATTEMPTS", "hunter2")
	wantRefusal(t, settings, sinks.BadSink, "no usable AWS credentials")
}
