package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"ecad/internal/commands"
	"ecad/rules"
)

const (
	resultsRoute = "GET /v1/channels/{name}/subscriptions/{id}/results"
	eventStream  = "text/event-stream"
	// heartbeat keeps proxies from closing a quiet stream, and notices a subscription that has gone.
	heartbeat = 15 * time.Second
	// writeTimeout is how long a reader may leave a page unread before it must connect again.
	writeTimeout = time.Minute
)

func resultsQuery(r *http.Request) (after rules.Sequence, limit int, err error) {
	query := r.URL.Query()
	// A browser that reconnects sends its first URL again, so the header is the later word.
	text := cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("after"), "0")
	number, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, 0, badRequest("after and Last-Event-ID take a result's sequence, not %.40q", text)
	}
	limit = defaultPage
	if query.Has("limit") {
		if limit, err = strconv.Atoi(query.Get("limit")); err != nil || limit < 1 || limit > maxPage {
			return 0, 0, badRequest("limit must be from 1 to %d", maxPage)
		}
	}
	return rules.Sequence(number), limit, nil
}

func (s *server) results(w http.ResponseWriter, r *http.Request) {
	name, id := r.PathValue("name"), r.PathValue("id")
	news, stop := s.daemon.Results.Watch(name, id) // before the first read, so that nothing falls between
	defer stop()
	serveResults(w, r, news, func(after rules.Sequence, limit int) (commands.ResultPage, error) {
		return s.daemon.Commands.Results(r.Context(), name, id, after, limit)
	})
}

func serveResults(w http.ResponseWriter, r *http.Request, news <-chan struct{}, readPage func(rules.Sequence, int) (commands.ResultPage, error)) {
	after, limit, err := resultsQuery(r)
	read := func(after rules.Sequence) (commands.ResultPage, error) { return readPage(after, limit) }
	var page commands.ResultPage
	if err == nil {
		page, err = read(after)
	}
	switch {
	case err != nil:
		writeProblem(w, problemOf(err))
	case r.Method == http.MethodGet && strings.Contains(strings.Join(r.Header.Values("Accept"), ","), eventStream):
		streamResults(w, r, page, news, read)
	default:
		writeJSON(w, http.StatusOK, "application/json", page)
	}
}

// streamResults holds one page at a time, and nothing of the daemon while it writes.
func streamResults(w http.ResponseWriter, r *http.Request, page commands.ResultPage, news <-chan struct{}, read func(rules.Sequence) (commands.ResultPage, error)) {
	w.Header().Set("Content-Type", eventStream)
	w.Header().Set("X-Accel-Buffering", "no")
	connection, beat := http.NewResponseController(w), time.NewTicker(heartbeat)
	defer beat.Stop()
	for err := error(nil); err == nil; page, err = read(page.Next) {
		_ = connection.SetWriteDeadline(time.Now().Add(writeTimeout)) // not every transport has deadlines
		if _, err := w.Write(eventsOf(page.Results)); err != nil || connection.Flush() != nil {
			return
		}
		if page.More {
			continue
		}
		select {
		case <-news:
		case <-beat.C:
		case <-r.Context().Done():
			return
		}
	}
}

// eventsOf returns a comment for no results.
func eventsOf(results []rules.Result) []byte {
	if len(results) == 0 {
		return []byte(":\n\n")
	}
	var events bytes.Buffer
	encoder := json.NewEncoder(&events)
	encoder.SetEscapeHTML(false)
	for _, result := range results {
		fmt.Fprintf(&events, "id: %s\ndata: ", result.Sequence)
		_ = encoder.Encode(result) // it is well formed, and so one line
		events.WriteByte('\n')
	}
	return events.Bytes()
}
