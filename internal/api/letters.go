package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"

	"ecad/internal/cluster"
	"ecad/internal/daemon"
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
	each, err := askLetters.ofAll(r.Context(), s, filter)
	return joinPages(each, filter.Limit), err
}

var askLetters = newQuestion("letters", cluster.Read, func(_ context.Context, d *daemon.Daemon, filter delivery.LetterFilter) (LetterPage, error) {
	page, size := LetterPage{Letters: []*deadletter.Letter{}}, 0
	err := d.DeadLetters.Each(filter, func(letter *deadletter.Letter) error {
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
})

// joinPages ends where the first of the shards' pages does, since that shard may have more before the others' next.
func joinPages(each []LetterPage, limit int) LetterPage {
	page, ends := LetterPage{Letters: []*deadletter.Letter{}}, map[string]bool{}
	for _, part := range each {
		page.Letters, ends[part.Next] = append(page.Letters, part.Letters...), true
	}
	slices.SortFunc(page.Letters, func(a, b *deadletter.Letter) int { return cmp.Compare(a.ID, b.ID) })
	size := 0
	for i, letter := range page.Letters {
		size += len(letter.Change) + len(letter.Action)
		if id := strconv.FormatUint(letter.ID, 10); ends[id] || i+1 == limit || size >= pageBytes && len(each) > 1 {
			return LetterPage{page.Letters[:i+1], id}
		}
	}
	return page
}

var askLetter = newQuestion("letter", cluster.Read, func(_ context.Context, d *daemon.Daemon, id uint64) (*deadletter.Letter, error) {
	return d.DeadLetters.Get(id)
})

func (s *server) showLetter(r *http.Request) (*deadletter.Letter, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	found, err := askLetter.ofAll(r.Context(), s, id)
	if len(found) > 0 && found[0] != nil { // a shard that is away does not matter then
		return found[0], nil
	}
	return nil, err
}

var askLetterCount = newQuestion("letter-count", cluster.Read, func(_ context.Context, d *daemon.Daemon, filter delivery.LetterFilter) (delivery.LetterCount, error) {
	return d.DeadLetters.Count(filter)
})

func (s *server) countLetters(r *http.Request) (delivery.LetterCount, error) {
	query := r.URL.Query()
	return s.count(r.Context(), delivery.LetterFilter{Rule: query.Get("rule"), Sink: query.Get("sink")})
}

func (s *server) count(ctx context.Context, filter delivery.LetterFilter) (sum delivery.LetterCount, err error) {
	each, err := askLetterCount.ofAll(ctx, s, filter)
	for _, part := range each {
		sum = delivery.LetterCount{Count: sum.Count + part.Count, Through: max(sum.Through, part.Through)}
	}
	return sum, err
}

// settlement retries the dead letters that pass a filter, or drops them.
type settlement struct {
	Filter delivery.LetterFilter `json:"filter"`
	Drops  bool                  `json:"drops"`
	Waits  bool                  `json:"waits"`
}

var askSettle = newQuestion("settle", cluster.Write, func(ctx context.Context, d *daemon.Daemon, in settlement) (delivery.LettersResult, error) {
	switch {
	case in.Drops:
		return d.DeadLetters.Drop(ctx, in.Filter)
	case in.Waits:
		return d.DeadLetters.RetryAndWait(ctx, in.Filter, d.Sinks)
	}
	return d.DeadLetters.Retry(ctx, in.Filter)
})

func (s *server) retryLetters(r *http.Request) (none delivery.LettersResult, err error) {
	waits, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("wait"), "false"))
	if err != nil {
		return none, badRequest("wait is true or false")
	}
	return s.settle(r, settlement{Waits: waits})
}

func (s *server) dropLetters(r *http.Request) (delivery.LettersResult, error) {
	return s.settle(r, settlement{Drops: true})
}

func (s *server) settle(r *http.Request, in settlement) (sum delivery.LettersResult, err error) {
	if in.Filter, err = s.chosenLetters(r); err != nil {
		return sum, err
	}
	var each []delivery.LettersResult
	if len(in.Filter.IDs) > 0 && s.hasShards() {
		each, err = s.settleByID(r.Context(), in)
	} else {
		each, err = askSettle.ofAll(r.Context(), s, in)
	}
	for _, part := range each {
		sum.Add(part)
	}
	return sum, err
}

// askLetterIDs returns those of the IDs that a shard has.
var askLetterIDs = newQuestion("letter-ids", cluster.Read, func(_ context.Context, d *daemon.Daemon, ids []uint64) (own []uint64, err error) {
	err = d.DeadLetters.Each(delivery.LetterFilter{IDs: ids}, func(letter *deadletter.Letter) error {
		own = append(own, letter.ID)
		return nil
	})
	return own, err
})

// settleByID first finds each letter's shard, which its ID does not tell. So one wrong ID refuses all, as without shards.
func (s *server) settleByID(ctx context.Context, in settlement) ([]delivery.LettersResult, error) {
	homes := askLetterIDs.ofEach(ctx, s.member, toEach(s.now(), in.Filter.IDs))
	each, failure := askLetterIDs.collect(homes)
	found := slices.Concat(each...)
	if at := slices.IndexFunc(in.Filter.IDs, func(id uint64) bool { return !slices.Contains(found, id) }); at >= 0 {
		return nil, cmp.Or(failure, delivery.NoSuchLetter(in.Filter.IDs[at]))
	}
	return askSettle.collect(askSettle.ofEach(ctx, s.member, func(index int) *asked[settlement] {
		own := in
		if own.Filter.IDs = homes[index].answer; len(own.Filter.IDs) == 0 {
			return nil
		}
		return &asked[settlement]{Of: own}
	}))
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
	now, err := s.count(r.Context(), filter)
	if err == nil && now.Count > choice.Counted.Count {
		err = refusal.New(refusal.ErrConflict, "more dead letters have come among the %d that were counted, so nothing was done; count them again", choice.Counted.Count)
	}
	return filter, err
}
