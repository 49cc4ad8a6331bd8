package api

import (
	"context"
	"errors"
	"net/http"
	"strconv"

	"ecad/internal/deadletter"
	"ecad/internal/delivery"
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
}

var errPageFull = errors.New("the page is full")

func (s *server) routeLetters() {
	handle(s, "GET /v1/dead-letters", http.StatusOK, s.listLetters)
	handle(s, "GET /v1/dead-letters/{id}", http.StatusOK, s.showLetter)
	handle(s, "POST /v1/dead-letters/retry", http.StatusOK, chosenLetters(s.daemon.DeadLetters.Retry))
	handle(s, "POST /v1/dead-letters/drop", http.StatusOK, chosenLetters(s.daemon.DeadLetters.Drop))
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

func chosenLetters(settle func(context.Context, delivery.LetterFilter) (delivery.LettersResult, error)) func(*http.Request) (delivery.LettersResult, error) {
	return func(r *http.Request) (none delivery.LettersResult, err error) {
		choice, err := readJSON[LetterChoice](r)
		if err != nil {
			return none, err
		}
		if len(choice.IDs) == 0 && choice.Rule == "" && choice.Sink == "" && !choice.All {
			return none, badRequest("say which dead letters: by ids, rule or sink, or all")
		}
		filter := delivery.LetterFilter{Rule: choice.Rule, Sink: choice.Sink, IDs: make([]uint64, len(choice.IDs))}
		for i, text := range choice.IDs {
			if filter.IDs[i], err = parseID(text); err != nil {
				return none, err
			}
		}
		return settle(r.Context(), filter)
	}
}
