package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"ecad/internal/cluster"
	"ecad/internal/daemon"
	"ecad/internal/evaluator"
	"ecad/internal/monitor"
)

// holdingsPath is between members only. By it the reader asks a shard what it holds.
const holdingsPath = "/v1/shards/%v/holdings"

func (s *memberServer) answerReader(w http.ResponseWriter, r *http.Request) {
	var question daemon.Question
	index, err := strconv.Atoi(r.PathValue("shard"))
	if err = errors.Join(err, json.NewDecoder(r.Body).Decode(&question)); err != nil {
		writeProblem(w, newProblem(http.StatusBadRequest, err.Error()))
		return
	}
	isHere := s.member.IfLeads(r.Context(), index, func(ctx context.Context, d *daemon.Daemon) {
		if held, err := d.Answer(ctx, question); err != nil {
			writeProblem(w, newProblem(http.StatusServiceUnavailable, err.Error()))
		} else {
			writeJSON(w, http.StatusOK, "application/json", held)
		}
	})
	if !isHere {
		writeProblem(w, misdirected("this member does not run that shard"))
	}
}

func courierOf(m *cluster.Member) cluster.Courier {
	return func(ctx context.Context, to monitor.MemberStatus, index int, question daemon.Question) (held evaluator.Holdings, err error) {
		body, _ := json.Marshal(question) // it holds only a number and bytes
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://member"+fmt.Sprintf(holdingsPath, index), bytes.NewReader(body))
		if err != nil {
			return held, err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := MemberTransport{to, m.Config().Token.Value}.RoundTrip(request)
		if err != nil {
			return held, fmt.Errorf("its member %s: %w", to.ID, err)
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			var problem Problem
			_ = json.NewDecoder(response.Body).Decode(&problem) // the status says enough otherwise
			return held, fmt.Errorf("its member %s says %s: %s", to.ID, response.Status, problem.Detail)
		}
		err = json.NewDecoder(response.Body).Decode(&held)
		return held, err
	}
}
