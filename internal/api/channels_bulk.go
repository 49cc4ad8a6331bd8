package api

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"ecad/rules"
)

const (
	maxLine = 128 << 10
	// A batch takes effect at one position, and holds up the evaluator while it does.
	batchLines = 2000
	batchBytes = 512 << 10
	// maxLineErrors bounds those that a reply lists.
	maxLineErrors = 1000
)

// loadReport answers a bulk load. If anything failed, it is a problem too.
type loadReport struct {
	*Problem
	Accepted int         `json:"accepted"`
	Failed   int         `json:"failed"`
	Errors   []lineError `json:"errors,omitempty"`
}

type lineError struct {
	Line   int    `json:"line"`
	ID     string `json:"id,omitempty"`
	Detail string `json:"detail"`
}

// bulkLoad holds one batch of a request's lines at a time.
type bulkLoad struct {
	server   *server
	request  *http.Request
	report   loadReport
	settled  int // the lines up to this one are stored or refused
	requests []rules.SubscriptionRequest
	lines    []int
	refused  []lineError
	bytes    int
}

func (s *server) loadSubscriptions(w http.ResponseWriter, r *http.Request) {
	if _, err := s.daemon.Commands.Channel(r.PathValue("name")); err != nil {
		writeProblem(w, problemOf(err))
		return
	}
	load := bulkLoad{server: s, request: r}
	err := load.read(bufio.NewReaderSize(idleTimeoutBody{r.Body, http.NewResponseController(w)}, maxLine))
	switch report := &load.report; {
	case err != nil:
		report.Problem = newProblem(problemOf(err).Status, fmt.Sprintf("the load stopped after line %d; send the rest again: %v", load.settled, err))
	case report.Failed > 0:
		first := report.Errors[0]
		report.Problem = newProblem(http.StatusUnprocessableEntity,
			fmt.Sprintf("%d of %d lines failed, and the others are stored; line %d: %s", report.Failed, report.Failed+report.Accepted, first.Line, first.Detail))
	default:
		writeJSON(w, http.StatusOK, "application/json", report)
		return
	}
	writeJSON(w, load.report.Status, "application/problem+json", load.report)
}

// idleTimeoutBody bounds each wait for more of a body, but not the whole.
type idleTimeoutBody struct {
	body       io.Reader
	connection *http.ResponseController
}

func (b idleTimeoutBody) Read(into []byte) (int, error) {
	_ = b.connection.SetReadDeadline(time.Now().Add(bodyTimeout)) // not every transport has deadlines
	defer func() { _ = b.connection.SetReadDeadline(time.Time{}) }()
	return b.body.Read(into)
}

func (l *bulkLoad) read(body *bufio.Reader) error {
	for number := 1; ; number++ {
		line, err := body.ReadSlice('\n')
		tooLong := errors.Is(err, bufio.ErrBufferFull)
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = body.ReadSlice('\n')
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return cmp.Or[error](l.store(number-1), badRequest("reading the body: %v", err))
		}
		if tooLong {
			l.refused = append(l.refused, lineError{Line: number, Detail: fmt.Sprintf("a line may have up to %d bytes", maxLine)})
		} else if line = bytes.TrimSpace(line); len(line) > 0 {
			l.parse(number, line)
		}
		if err != nil {
			return l.store(number)
		}
		if len(l.requests)+len(l.refused) >= batchLines || l.bytes >= batchBytes {
			if err := l.store(number); err != nil {
				return err
			}
		}
	}
}

func (l *bulkLoad) parse(number int, line []byte) {
	var body subscriptionBody
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&body)
	if err == nil && decoder.InputOffset() < int64(len(line)) {
		err = errors.New("something follows the object")
	}
	if err != nil {
		l.refused = append(l.refused, lineError{Line: number, Detail: fmt.Sprintf("a line must be one JSON object with id, params and broker: %.200s", err)})
		return
	}
	l.requests, l.lines, l.bytes = append(l.requests, body.request()), append(l.lines, number), l.bytes+len(line)
}

// store settles the batch, whose last line has that number.
func (l *bulkLoad) store(last int) error {
	accepted := len(l.requests)
	if accepted > 0 {
		err := l.server.daemon.Commands.Subscribe(l.request.Context(), l.request.PathValue("name"), l.requests, func(at int, why error) {
			l.refused = append(l.refused, lineError{l.lines[at], fmt.Sprintf("%.512s", l.requests[at].ID), why.Error()})
			accepted--
		})
		if err != nil {
			return err
		}
	}
	slices.SortFunc(l.refused, func(a, b lineError) int { return a.Line - b.Line })
	report := &l.report
	report.Accepted, report.Failed = report.Accepted+accepted, report.Failed+len(l.refused)
	report.Errors = append(report.Errors, l.refused[:min(len(l.refused), maxLineErrors-len(report.Errors))]...)
	l.settled, l.requests, l.lines, l.refused, l.bytes = last, l.requests[:0], l.lines[:0], l.refused[:0], 0
	return nil
}
