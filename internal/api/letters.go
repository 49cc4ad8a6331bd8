package api

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"

	"ecad/internal/deadletter"
	"ecad/internal/delivery"
	"ecad/internal/refusal"
)

// A page ends at its limit, or once it has this many bytes.
const (
	defaultPage = 100
	maxPage     = 1000
	pageBytes   = 8 << 20
)

// LetterPage is a run of dead letters, oldest first.
type LetterPage struct {
	Letters []*deadletter.Letter `json:"dead_letters"`
	// Next, if there may be more, is the value of after for the next page.
	Next string `json:"next,omitempty"`
}

// LetterChoice picks dead letters. All must be set to pick them all.
type LetterChoice struct {
	IDs  []string `json:"ids,omitempty"`
	Rule string   `json:"rule,omitempty"`
	Sink string   `json:"sink,omitempty"`
	All  bool     `json:"all,omitempty"`
	// Counted is an earlier answer to how many there are. No letter that has come since is picked.
	Counted *delivery.LetterCount `json:"counted,omitempty"`
}

var errPageFull = errors.New("the page is full")

func (s *server) routeLetters() {
	handle(s, "GET /v1/dead-letters", http.StatusOK, s.listLetters)
	handle(s, "GET /v1/dead-letters/{id}", http.StatusOK, s.showLetter)
	handle(s, "GET /v1/dead-letters/count", http.StatusOK, s.countLetters)
	handle(s, "POST /v1/dead-letters/retry", http.StatusOK, s.retryLetters)
	handle(s, "POST /v1/dead-letters/drop", http.StatusOK, s.dropLetters)
}

func parseID(text string) (uint64, error) {
	id, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, badRequest("%q is not a dead letter's id; see ecad dlq list", text)
	}
	return id, nil
}

func (s *server) listLetters(r *http.Request) (page LetterPage, err error) {
	query := r.URL.Query()
	filter := delivery.LetterFilter{Rule: query.Get("rule"), Sink: query.Get("sink"), Limit: defaultPage}
	if query.Has("after") {
		if filter.After, err = parseID(query.Get("after")); err != nil {
			return page, err
		}
	}
	if query.Has("limit") {
		if filter.Limit, err = strconv.Atoi(query.Get("limit")); err != nil || filter.Limit < 1 || filter.Limit > maxPage {
			return page, badRequest("limit must be from 1 to %d", maxPage)
		}
	}
	page.Letters = []*deadletter.Letter{}
	size := 0
	err = s.daemon.DeadLetters.Each(filter, func(letter *deadletter.Letter) error {
		page.Letters, size = append(page.Letters, letter), size+len(letter.Change)+len(letter.Retry)
		if len(page.Letters) == filter.Limit || size >= pageBytes {
			page.Next = strconv.FormatUint(letter.ID, 10)
			return errPageFull
		}
		return nil
	})
	if errors.Is(err, errPageFull) {
		err = nil
	}
	return page, err
}

func (s *server) showLetter(r *http.Request) (*deadletter.Letter, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return s.daemon.DeadLetters.Get(id)
}

func (s *server) countLetters(r *http.Request) (delivery.LetterCount, error) {
	query := r.URL.Query()
	return s.daemon.DeadLetters.Count(delivery.LetterFilter{Rule: query.Get("rule"), Sink: query.Get("sink")})
}

func (s *server) retryLetters(r *http.Request) (none delivery.LettersResult, err error) {
	waits, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("wait"), "false"))
	if err != nil {
		return none, badRequest("wait is true or false")
	}
	filter, err := s.chosenLetters(r)
	switch {
	case err != nil:
		return none, err
	case waits:
		return s.daemon.DeadLetters.RetryAndWait(r.Context(), filter, s.daemon.Sinks)
	}
	return s.daemon.DeadLetters.Retry(r.Context(), filter)
}

func (s *server) dropLetters(r *http.Request) (none delivery.LettersResult, err error) {
	filter, err := s.chosenLetters(r)
	if err != nil {
		return none, err
	}
	return s.daemon.DeadLetters.Drop(r.Context(), filter)
}

func (s *server) chosenLetters(r *http.Request) (filter delivery.LetterFilter, err error) {
	choice, err := readJSON[LetterChoice](r)
	if err != nil {
		return filter, err
	}
	if len(choice.IDs) == 0 && choice.Rule == "" && choice.Sink == "" && !choice.All {
		return filter, badRequest("say which dead letters: by ids, rule or sink, or all")
	}
	filter = delivery.LetterFilter{Rule: choice.Rule, Sink: choice.Sink, IDs: make([]uint64, len(choice.IDs))}
	for i, text := range choice.IDs {
		if filter.IDs[i], err = parseID(text); err != nil {
			return filter, err
		}
	}
	if choice.Counted == nil {
		return filter, nil
	}
	// A refused action's letter has the action's sequence for its ID, so a new one can be among the counted.
	filter.Through = max(choice.Counted.Through, 1)
	now, err := s.daemon.DeadLetters.Count(filter)
	if err == nil && now.Count > choice.Counted.Count {
		err = refusal.New(refusal.ErrConflict, "more dead letters have come among the %d that were counted, so nothing was done; count them again", choice.Counted.Count)
	}
	return filter, err
}
