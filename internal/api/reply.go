package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"ecad/internal/config"
	"ecad/internal/refusal"
	"ecad/internal/remedy"
)

const (
	maxBodyBytes = 1 << 20
	bodyTimeout  = 30 * time.Second
)

// Problem is an error as RFC 9457 has it.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func (p *Problem) Error() string { return p.Detail }

func newProblem(status int, detail string) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Detail: detail}
}

func badRequest(format string, args ...any) *Problem {
	return newProblem(http.StatusBadRequest, fmt.Sprintf(format, args...))
}

func problemOf(err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	status := http.StatusInternalServerError
	switch _, isConfig := errors.AsType[config.Errors](err); {
	case isConfig:
		status = http.StatusUnprocessableEntity
	case errors.Is(err, refusal.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, refusal.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, refusal.ErrConflict), remedy.IsSourceProblem(err):
		status = http.StatusConflict
	case errors.Is(err, refusal.ErrBusy), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		status = http.StatusServiceUnavailable
	}
	return newProblem(status, err.Error())
}

func writeProblem(w http.ResponseWriter, problem *Problem) {
	writeJSON(w, problem.Status, "application/problem+json", problem)
}

func writeJSON[T any](w http.ResponseWriter, status int, contentType string, reply T) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false) // an action is shown as it is sent
	if err := encoder.Encode(reply); err != nil {
		writeProblem(w, problemOf(err))
		return
	}
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(body.Bytes()) // the client has gone
}

// handle adds a route whose reply is JSON.
func handle[T any](s *server, pattern string, status int, answer func(*http.Request) (T, error)) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := bufferBody(w, r); err != nil {
			writeProblem(w, problemOf(err))
		} else if reply, err := answer(r); err != nil {
			writeProblem(w, problemOf(err))
		} else {
			writeJSON(w, status, "application/json", reply)
		}
	})
}

// bufferBody bounds a body's size and the time that it takes to come, but not the time that the answer takes.
func bufferBody(w http.ResponseWriter, r *http.Request) error {
	if r.ContentLength == 0 {
		return nil
	}
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout)) // not every transport has deadlines
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return newProblem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body may have up to %d bytes", maxBodyBytes))
	} else if err != nil {
		return badRequest("reading the body: %v", err)
	}
	_ = connection.SetReadDeadline(time.Time{})
	r.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

// readJSON refuses unknown members, so that a misspelt filter cannot widen a command.
func readJSON[T any](r *http.Request) (request T, err error) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		return request, badRequest("the body must be a JSON object as /v1/openapi.yaml describes: %v", err)
	}
	if decoder.More() {
		return request, badRequest("the body must be one JSON object, with nothing after it")
	}
	return request, nil
}
