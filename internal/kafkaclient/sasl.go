package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
	"golang.org/x/oauth2"

	"ecad/internal/config"
	"ecad/internal/oauth"
)

var (
	extensionName  = regexp.MustCompile(`^[A-Za-z]+$`)
	extensionValue = regexp.MustCompile(`^[ -~]+$`)
	awsRegion      = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-[0-9]+$`)
)

// parseSASL gives the token issuer half the timeout, so that a slow issuer is not reported as a slow broker.
func parseSASL(settings *config.SASL, timeout time.Duration) (sasl.Mechanism, error) {
	if settings == nil {
		return nil, nil
	}
	tokens, timeout := &bearer{}, min(timeout/2, connectTimeout)
	switch settings.Mechanism {
	case "plain", "scram-sha-256", "scram-sha-512":
		mechanism, err := passwordMechanism(settings)
		return mechanism, errors.Join(err, takesOnly(settings, "username", "password"))
	case "oauthbearer":
		return tokens, errors.Join(tokens.fromOAuth2(settings, timeout), takesOnly(settings, "oauth2", "extensions"))
	case "aws-msk-iam":
		return tokens, errors.Join(tokens.fromAWS(settings.Region, timeout), takesOnly(settings, "region"))
	}
	return nil, fmt.Errorf("unknown sasl.mechanism %q: use plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam", settings.Mechanism)
}

func takesOnly(settings *config.SASL, keys ...string) error {
	given := map[string]bool{
		"username": settings.Username != "", "password": settings.Password != "", "oauth2": settings.OAuth2 != nil,
		"extensions": len(settings.Extensions) > 0, "region": settings.Region != "",
	}
	var mistakes []error
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if given[key] && !slices.Contains(keys, key) {
			mistakes = append(mistakes, fmt.Errorf("sasl.%s does not go with the mechanism %s: remove it", key, settings.Mechanism))
		}
	}
	return errors.Join(mistakes...)
}

func passwordMechanism(settings *config.SASL) (sasl.Mechanism, error) {
	if settings.Username == "" || settings.Password == "" {
		return nil, errors.New("sasl needs a username and a password, but one is missing or empty")
	}
	algorithm := scram.SHA256
	switch settings.Mechanism {
	case "plain":
		return plain.Mechanism{Username: settings.Username, Password: string(settings.Password)}, nil
	case "scram-sha-512":
		algorithm = scram.SHA512
	}
	mechanism, err := scram.Mechanism(algorithm, settings.Username, string(settings.Password))
	if err != nil { // it quotes the password
		return nil, errors.New("sasl.username or sasl.password holds a character that SCRAM forbids, such as a line break")
	}
	return mechanism, nil
}

func (b *bearer) fromOAuth2(settings *config.SASL, timeout time.Duration) error {
	if settings.OAuth2 == nil {
		return errors.New("the mechanism oauthbearer needs sasl.oauth2: {token_url, client_id, client_secret}")
	}
	client, err := oauth.New(*settings.OAuth2)
	mistakes := []error{err}
	for _, extension := range settings.Extensions {
		if !extensionName.MatchString(extension.Name) || extension.Name == "auth" {
			mistakes = append(mistakes, fmt.Errorf("sasl.extensions: %q is not a valid name: use letters only, and not auth", extension.Name))
		} else if !extensionValue.MatchString(string(extension.Value)) {
			mistakes = append(mistakes, fmt.Errorf("sasl.extensions: the value of %s must be printable ASCII, and not empty", extension.Name))
		}
		b.extensions += extension.Name + "=" + string(extension.Value) + "\x01"
	}
	b.tokens = oauth.NewCache(client.Token, timeout)
	b.remedy = "check that the broker trusts the token's issuer and audience, sasl.oauth2.scopes and sasl.extensions"
	return errors.Join(mistakes...)
}

func (b *bearer) fromAWS(region string, timeout time.Duration) error {
	if !awsRegion.MatchString(region) {
		return errors.New("the mechanism aws-msk-iam needs the cluster's sasl.region, such as eu-west-1")
	}
	b.tokens = oauth.NewCache(func(ctx context.Context) (*oauth2.Token, error) { return mskToken(ctx, region) }, timeout)
	b.remedy = "check sasl.region, this machine's clock, and that the AWS identity is allowed kafka-cluster:Connect"
	return nil
}

// login is a SASL exchange that is ready to begin.
type login struct {
	mechanism sasl.Mechanism
	session   sasl.StateMachine
	first     []byte
}

// run returns how long the session lasts (KIP-368), or 0 for ever. It quotes nothing that the broker says, which
// may echo the credentials.
func (l login) run(ctx context.Context, conn *protocol.Conn) (lifetime time.Duration, err error) {
	message, err := conn.RoundTrip(&saslhandshake.Request{Mechanism: l.mechanism.Name()})
	if err != nil {
		return 0, err
	}
	if offer := message.(*saslhandshake.Response); offer.ErrorCode != 0 {
		return 0, misconfigured(fmt.Errorf("it does not take SASL %s, and offers %q: change or remove sasl", l.mechanism.Name(), offer.Mechanisms))
	}
	for answer, done := l.first, false; !done; {
		message, err = conn.RoundTrip(&saslauthenticate.Request{AuthBytes: answer})
		if err != nil && (!hungUp(err) || ctx.Err() != nil) { // hanging up is how some brokers refuse
			return 0, err
		}
		if err != nil || message.(*saslauthenticate.Response).ErrorCode != 0 {
			return 0, l.refused()
		}
		reply := message.(*saslauthenticate.Response)
		if done, answer, err = l.session.Next(ctx, reply.AuthBytes); err != nil {
			return 0, l.refused()
		}
		lifetime = time.Duration(min(reply.SessionLifetimeMs, maxSession.Milliseconds())) * time.Millisecond
	}
	return lifetime, nil
}

func (l login) refused() error {
	remedy := "check sasl.username, sasl.password and sasl.mechanism"
	if session, ok := l.session.(bearerSession); ok {
		session.tokens.Rejected(session.token)
		remedy = session.remedy
	}
	return misconfigured(errors.New("SASL authentication failed: " + remedy))
}
