package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"ecad/change"
	"ecad/internal/extras"
	"ecad/rules/predicate"
	"ecad/sinks"
)

const (
	maxReplyBytes = 64 << 10
	// maxJudgedBytes is the largest reply that failed_when is given.
	maxJudgedBytes = 4 << 20
	byteOrderMark  = "\uFEFF"
)

// judge reads a reply, and returns nil if the request's actions are delivered. abort cuts the reading short.
func (s *sink) judge(reply *http.Response, own *extras.Extras, abort context.CancelFunc) error {
	isSuccess := reply.StatusCode/100 == 2
	if isSuccess && s.failedWhen != nil {
		return s.judgeBody(reply)
	}
	// The status decides, so the body is not worth a long wait. Reading it keeps the connection.
	defer time.AfterFunc(time.Second, abort).Stop()
	if isSuccess {
		_, _ = io.CopyN(io.Discard, reply.Body, maxReplyBytes)
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(reply.Body, maxReplyBytes))
	failure := s.classify(reply, own)
	failure.Moot = isAlreadyDeleted(reply.StatusCode, &own.Request)
	failure.Detail = s.quote(reply, "the reply", body)
	return failure
}

func isAlreadyDeleted(code int, request *extras.Request) bool {
	return (code == http.StatusNotFound || code == http.StatusGone) && len(request.Path) > 0 && string(request.Method) == http.MethodDelete
}

// judgeBody applies failed_when. A reply that it cannot judge is a refusal, since the actions may not have been taken.
func (s *sink) judgeBody(reply *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxJudgedBytes+1))
	if err != nil {
		return s.networkFailure(err)
	}
	refuse := func(why, detail string) error {
		return &sinks.Failure{
			Fault: sinks.BadAction, Refused: true, Detail: detail + s.quote(reply, "the reply", body),
			Err: fmt.Errorf("%s answered %s, but %s", s.url.Host, statusText(reply.StatusCode), why),
		}
	}
	if len(body) > maxJudgedBytes {
		return refuse(fmt.Sprintf("the reply is over %d MiB, too much for failed_when: ask for a shorter one", maxJudgedBytes>>20), "")
	}
	value, err := replyValue(reply, body)
	if err != nil {
		return refuse(err.Error(), "")
	}
	switch failed, err := s.failedWhen(value); {
	case errors.Is(err, predicate.ErrText):
		return refuse("the reply is not a JSON object, so failed_when cannot read its fields", "")
	case err != nil: // it may quote the reply
		return refuse("failed_when cannot be evaluated on the reply: correct it; with keep_replies, the dead letter says why", s.quote(reply, "failed_when", []byte(err.Error())))
	case failed:
		return refuse("failed_when holds for the reply", "")
	}
	return nil
}

// replyValue is the body's JSON, or else its text, or null if it is empty.
func replyValue(reply *http.Response, body []byte) (change.Value, error) {
	// As text, these would have no fields, and so would pass a condition such as reply.errors.
	if encoding := reply.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return change.Value{}, errors.New("the reply is compressed, so failed_when cannot read it: remove Accept-Encoding from the headers")
	}
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte(byteOrderMark))); len(body) == 0 {
		return change.Value{}, nil
	}
	value, err := change.ParseJSON(body)
	switch {
	case err == nil:
		return value, nil
	case body[0] == '{' || body[0] == '[':
		return value, errors.New("the reply is broken JSON, so failed_when cannot read it")
	}
	return change.TextValue(string(body)), nil
}
