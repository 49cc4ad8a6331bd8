package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"ecad/internal/monitor"
	"ecad/internal/testing/testserver"
)

// fromExample is prepared for an example's schema, sinks and rules.
func fromExample(t *testing.T, name string, environment ...string) *fixture {
	schema, err := os.ReadFile("../examples/" + name + "/schema.sql")
	must(t, err)
	settings, err := os.ReadFile("../examples/" + name + "/ecad.yaml")
	must(t, err)
	_, body, _ := strings.Cut(string(settings), "\nsinks:")
	f := newFixture(t, postgres.shared(t), string(schema), "sinks:"+body)
	f.Env = environment
	f.call("setup")
	f.catchUp() // backfills the empty tables, which would otherwise race with the test's writes
	return f
}

func startReceiver(t *testing.T, respond func(testserver.WebhookRequest) testserver.WebhookReply) *testserver.Webhook {
	receiver, err := testserver.StartWebhook(testserver.WebhookOptions{})
	must(t, err)
	t.Cleanup(receiver.Close)
	receiver.Respond(respond)
	return receiver
}

// bulkIndex stands in for Elasticsearch's _bulk, with external_gte versions. Each item succeeds or fails by itself
// inside a 200, and a deleted document's version is remembered.
type bulkIndex struct {
	mu        sync.Mutex
	documents map[string]string
	versions  map[string]int64
	refuses   string // documents that contain it
	conflicts int
}

type bulkTarget struct {
	ID          string `json:"_id"`
	Version     int64  `json:"version"`
	VersionType string `json:"version_type"`
}

func (b *bulkIndex) respond(request testserver.WebhookRequest) testserver.WebhookReply {
	b.mu.Lock()
	defer b.mu.Unlock()
	text, endsWell := strings.CutSuffix(string(request.Body), "\n")
	if !endsWell || request.Target != "/films/_bulk" || request.Header.Get("Content-Type") != "application/x-ndjson" {
		return testserver.WebhookReply{Status: http.StatusBadRequest}
	}
	var items []string
	for lines := strings.Split(text, "\n"); len(lines) > 0; lines = lines[1:] {
		var command struct{ Index, Delete *bulkTarget }
		switch err := json.Unmarshal([]byte(lines[0]), &command); {
		case err == nil && command.Delete != nil:
			items = append(items, `{"delete":{`+b.apply(command.Delete, "")+"}}")
		case err == nil && command.Index != nil && len(lines) > 1:
			lines = lines[1:]
			items = append(items, `{"index":{`+b.apply(command.Index, lines[0])+"}}")
		default:
			return testserver.WebhookReply{Status: http.StatusBadRequest}
		}
	}
	list := strings.Join(items, ",")
	return testserver.WebhookReply{Body: fmt.Sprintf(`{"took":1,"errors":%t,"items":[%s]}`, strings.Contains(list, `"error":`), list)}
}

// apply deletes for an empty document, and returns the members of the reply's item.
func (b *bulkIndex) apply(target *bulkTarget, document string) string {
	_, exists := b.documents[target.ID]
	switch {
	case b.refuses != "" && strings.Contains(document, b.refuses):
		return `"status":400,"error":{"type":"document_parsing_exception"}`
	case target.VersionType == "external_gte" && target.Version < b.versions[target.ID]:
		b.conflicts++
		return `"status":409,"error":{"type":"version_conflict_engine_exception"}`
	}
	b.versions[target.ID] = target.Version
	if document != "" {
		b.documents[target.ID] = document
		return `"status":201,"result":"created"`
	}
	delete(b.documents, target.ID)
	if !exists {
		return `"status":404,"result":"not_found"`
	}
	return `"status":200,"result":"deleted"`
}

func TestTheSearchIndexExample(t *testing.T) {
	t.Parallel()
	index := &bulkIndex{documents: map[string]string{}, versions: map[string]int64{}, refuses: "Odd"}
	receiver := startReceiver(t, index.respond)
	f := fromExample(t, "search-index", "ELASTICSEARCH_URL="+receiver.URL())
	daemon := f.start()
	// awaitIndex waits until the index equals the database's own join, but for the films that are dead letters.
	awaitIndex := func(dead ...string) {
		t.Helper()
		rows, err := f.db.Query(`select f.id::text, f.title, array_to_json(array(
			select a.name from film_actors r join actors a on a.id = r.actor_id where r.film_id = f.id order by a.id))::text from films f`)
		must(t, err)
		want := map[string]string{}
		for rows.Next() {
			var id, title, actors string
			must(t, rows.Scan(&id, &title, &actors))
			if !slices.Contains(dead, id) {
				want[id] = fmt.Sprintf(`{"title":%q,"actors":%s}`, title, actors)
			}
		}
		must(t, rows.Err())
		f.awaitStatus(daemon, "the index to equal the tables", func(s monitor.Status) bool {
			index.mu.Lock()
			defer index.mu.Unlock()
			return maps.Equal(index.documents, want) && s.Sinks[0].Queued == 0 && s.Sinks[0].DeadLetters >= int64(len(dead))
		})
	}

	f.exec(`insert into actors values (1, 'Ann'), (2, 'Bo');
		insert into films select n, case when n in (40, 41) then 'Odd' else 'Film' end from generate_series(1, 250) n;
		insert into film_actors select id, 1 from films where id % 2 = 0 and title = 'Film' union select id, 2 from films where id % 3 = 0`)
	awaitIndex("40", "41")
	letters := f.letters()
	if len(letters) != 2 || !strings.Contains(letters[0].Cause, "document_parsing_exception") || len(receiver.Requests()) > 60 {
		t.Fatalf("after %d requests, the dead letters are %+v", len(receiver.Requests()), letters)
	}

	// Film 40 was never indexed, so its delete is a 404 inside the reply, which is no failure.
	f.exec("update actors set name = 'Anna' where id = 1; delete from films where id in (2, 40)")
	awaitIndex("41")

	index.mu.Lock()
	index.refuses = ""
	index.mu.Unlock()
	f.call("dlq retry --all")
	awaitIndex()
	index.mu.Lock()
	defer index.mu.Unlock()
	if left := f.letters(); index.conflicts != 1 || len(left) > 0 {
		t.Errorf("%d writes were too old, and the dead letters are %+v", index.conflicts, left)
	}
}
