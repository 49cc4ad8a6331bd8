package kafkaclient

import (
	"context"
	"errors"

	"github.com/segmentio/kafka-go/sasl"

	"ecad/internal/oauth"
)

// bearer is SASL's OAUTHBEARER (RFC 7628). Connections share a token.
type bearer struct {
	tokens     *oauth.Cache // fails with an *oauth.Error
	extensions string       // already encoded for the SASL message
	remedy     string       // for a token that the broker refuses
}

func (*bearer) Name() string { return "OAUTHBEARER" }

func (b *bearer) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	token, err := b.tokens.Token(ctx)
	return bearerSession{b, token}, []byte("n,,\x01auth=Bearer " + token + "\x01" + b.extensions + "\x01"), err
}

// bearerSession is one connection's login.
type bearerSession struct {
	*bearer
	token string
}

// Next treats any challenge as a refusal, since a broker that accepts the token sends an empty one.
func (s bearerSession) Next(_ context.Context, challenge []byte) (done bool, response []byte, err error) {
	if len(challenge) > 0 {
		return false, nil, errors.New("the token was refused")
	}
	s.tokens.Accepted(s.token)
	return true, nil, nil
}
