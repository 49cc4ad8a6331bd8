package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"sync"
	"time"

	"ecad/internal/deadletter"
	"ecad/internal/extras"
	"ecad/sinks"
)

// A dead letter's record is the length of its JSON as a uvarint, the JSON without the change, the length
// of the change, the change, and the retry record. For a sink's letter that is the action as a segment holds it.
// The JSON has the action and its target only if they are to be shown otherwise than they are sent.

const letterKeyBytes = 1 + 8

var errDamagedLetter = damaged("a dead letter's record cannot be read")

// encodeLetterHead returns the record up to the retry record.
func encodeLetterHead(letter *deadletter.Letter) ([]byte, error) {
	summary := *letter
	summary.Change = nil
	text, err := json.Marshal(&summary)
	if err != nil {
		return nil, fmt.Errorf("encoding a dead letter: %w", err)
	}
	record := make([]byte, 0, len(text)+len(letter.Change)+2*binary.MaxVarintLen64)
	for _, part := range [][]byte{text, letter.Change} {
		record = append(binary.AppendUvarint(record, uint64(len(part))), part...)
	}
	return record, nil
}

// decodeLetter's result shares the record's memory.
func decodeLetter(record []byte) (*deadletter.Letter, error) {
	var parts [2][]byte
	for i := range parts {
		size, width := binary.Uvarint(record)
		if width <= 0 || size > uint64(len(record)-width) {
			return nil, errDamagedLetter
		}
		parts[i], record = record[width:width+int(size)], record[width+int(size):]
	}
	letter := &deadletter.Letter{}
	if json.Unmarshal(parts[0], letter) != nil {
		return nil, errDamagedLetter
	}
	if len(parts[1]) > 0 {
		letter.Change = parts[1]
	}
	if len(record) > 0 {
		letter.Retry = record
	}
	if letter.Sink == "" {
		return letter, nil
	}
	action, err := ActionOf(letter)
	if letter.Action == nil {
		letter.Action = action.Body
	}
	if letter.Line() == "" {
		own := extras.Of(&action)
		letter.Target = own.Request.Target()
	}
	letter.Key = deadletter.ShownKey(action.Key)
	return letter, err
}

// ActionOf returns the action in a sink's dead letter.
func ActionOf(letter *deadletter.Letter) (action sinks.Action, err error) {
	_, err = nextAction(letter.Retry, &action)
	return action, err
}

// Attributes are those of an action's CloudEvent that say where it came from.
type Attributes struct {
	Rule     string    `json:"type"`
	Time     time.Time `json:"time"`
	Position string    `json:"position"`
	TxID     string    `json:"txid"`
}

// AttributesOf reads them without parsing the data.
func AttributesOf(action *sinks.Action) (attributes Attributes, err error) {
	err = json.Unmarshal(append(action.Body[:action.DataAt:action.DataAt], "null}"...), &attributes)
	return attributes, err
}

func undeliverable(sink string, action *sinks.Action, cause string) *deadletter.Letter {
	from, _ := AttributesOf(action) // the letter holds the whole action in any case
	return &deadletter.Letter{
		ID: action.Sequence, Time: from.Time, Rule: from.Rule, Sink: sink, Cause: cause,
		Position: from.Position, TxID: from.TxID, Retry: appendAction(nil, action),
	}
}

// DeadLetterAction stores a dead letter for an action that the caller settles once that is durable.
func (w *Writer) DeadLetterAction(sink string, action *sinks.Action, cause string) {
	letter := undeliverable(sink, action, cause)
	w.store.secrets.conceal(letter, action)
	w.Bury(letter)
}

// EachLetter visits the dead letters whose ID is at least from, oldest first, until visit returns false.
func (s *Store) EachLetter(from uint64, visit func(*deadletter.Letter) bool) error {
	return s.eachLetter(from, func(letter *deadletter.Letter, _ int) bool { return visit(letter) })
}

func (s *Store) eachLetter(from uint64, visit func(letter *deadletter.Letter, size int) bool) error {
	var failure error
	end := min(s.published.Load(), math.MaxUint64-1) + 1
	view := s.db.NewSnapshot() // a letter that is dropped meanwhile keeps its parts
	defer view.Close()
	err := scanRecords(view, numberKey(letterKeys, from), numberKey(letterKeys, end), func(key, stored []byte) bool {
		if len(key) > letterKeyBytes { // a part of a letter that is being dropped
			return true
		}
		var letter *deadletter.Letter
		if stored, failure = wholeRecord(view, key, stored); failure == nil {
			letter, failure = decodeLetter(stored)
		}
		return failure == nil && visit(letter, len(stored))
	})
	return errors.Join(err, failure)
}

// DropLetter removes a dead letter at the next commit, and reports whether it was still there.
func (w *Writer) DropLetter(letter *deadletter.Letter) bool {
	key := numberKey(letterKeys, letter.ID)
	record, err := get(w.batch, key)
	w.Fail(err)
	if record == nil {
		return false
	}
	w.delete(key) // first, so that no reader finds it without its parts
	for offset := partBytes; isInParts(record) && offset < recordSize(record); offset += partBytes {
		w.delete(partKey(key, offset))
	}
	w.countLetter(letter, recordSize(record), -1)
	return true
}

type letterChange struct {
	rule, sink     string
	letters, bytes int64
}

func (w *Writer) countLetter(letter *deadletter.Letter, size int, sign int64) {
	for i := range w.letters {
		if known := &w.letters[i]; known.rule == letter.Rule && known.sink == letter.Sink {
			known.letters, known.bytes = known.letters+sign, known.bytes+sign*int64(size)
			return
		}
	}
	w.letters = append(w.letters, letterChange{letter.Rule, letter.Sink, sign, sign * int64(size)})
}

// LetterCounts says how many dead letters there are.
type LetterCounts struct {
	Total, Bytes   int64
	ByRule, BySink map[string]int64
}

type letterCounts struct {
	mu sync.Mutex
	LetterCounts
}

func (c *letterCounts) apply(changes ...letterChange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, change := range changes {
		c.Total += change.letters
		c.Bytes += change.bytes
		c.ByRule[change.rule] += change.letters
		c.BySink[change.sink] += change.letters
	}
}

func (c *letterCounts) bytes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Bytes
}

func (s *Store) countLetters() error {
	s.letters.ByRule, s.letters.BySink = map[string]int64{}, map[string]int64{}
	return s.eachLetter(0, func(letter *deadletter.Letter, size int) bool {
		s.letters.apply(letterChange{letter.Rule, letter.Sink, 1, int64(size)})
		return true
	})
}

// LetterBytes is the size of all dead letters.
func (s *Store) LetterBytes() int64 { return s.letters.bytes() }

// HasLetters reports whether a sink has dead letters. Failed firings have the sink "".
func (s *Store) HasLetters(sink string) bool {
	s.letters.mu.Lock()
	defer s.letters.mu.Unlock()
	return s.letters.BySink[sink] > 0
}

// Letters counts the dead letters.
func (s *Store) Letters() LetterCounts {
	s.letters.mu.Lock()
	defer s.letters.mu.Unlock()
	counts := s.letters.LetterCounts
	counts.ByRule, counts.BySink = maps.Clone(counts.ByRule), maps.Clone(counts.BySink)
	return counts
}
