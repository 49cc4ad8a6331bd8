package testdaemon

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

// Action is what a consumer receives.
type Action struct {
	SpecVersion  string          `json:"specversion"`
	ID           string          `json:"id"`
	Source       string          `json:"source"`
	Type         string          `json:"type"`
	Subject      string          `json:"subject"`
	Time         time.Time       `json:"time"`
	Sequence     string          `json:"sequence"`
	TxID         string          `json:"txid"`
	Position     string          `json:"position"`
	PartitionKey string          `json:"partitionkey"`
	Data         json.RawMessage `json:"data"`
	Body         []byte          `json:"-"` // the whole of it, as delivered
}

// ParseAction reads a CloudEvent that has every attribute that docs/actions.md promises.
func ParseAction(body []byte) (Action, error) {
	a := Action{Body: body}
	if err := json.Unmarshal(body, &a); err != nil {
		return a, fmt.Errorf("not an action: %w: %.200s", err, body)
	}
	if a.SpecVersion != "1.0" || a.ID == "" || a.Source == "" || a.Type == "" || a.Time.IsZero() || a.Sequence == "" || a.Data == nil {
		return a, fmt.Errorf("an action lacks an attribute: %.300s", body)
	}
	return a, nil
}

// Distinct parses deliveries and drops the repeats, which must equal the first delivery byte for byte.
func Distinct(bodies [][]byte) ([]Action, error) {
	var actions []Action
	seen := make(map[string][]byte, len(bodies))
	for _, body := range bodies {
		action, err := ParseAction(body)
		if err != nil {
			return nil, err
		}
		if first, repeated := seen[action.ID]; !repeated {
			seen[action.ID], actions = body, append(actions, action)
		} else if !bytes.Equal(first, body) {
			return nil, fmt.Errorf("a repeat differs from the first delivery:\n%.600s\n%.600s", first, body)
		}
	}
	return actions, nil
}

// Lines returns the whole lines of a file sink's file in Dir, repeats included; none if it is not there yet.
func (e *Ecad) Lines(name string) ([][]byte, error) {
	content, err := os.ReadFile(e.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	lines := bytes.Split(content, []byte("\n"))
	return lines[:len(lines)-1], err
}

// Actions returns that file's distinct actions, whose sequence must rise.
func (e *Ecad) Actions(name string) ([]Action, error) {
	lines, err := e.Lines(name)
	if err != nil {
		return nil, err
	}
	actions, err := Distinct(lines)
	for i := 1; i < len(actions); i++ {
		if actions[i-1].Sequence >= actions[i].Sequence {
			return nil, fmt.Errorf("sequence does not rise through %s: %s, then %s", name, actions[i-1].Sequence, actions[i].Sequence)
		}
	}
	return actions, err
}
