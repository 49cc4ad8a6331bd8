package sinktest

import (
	"bytes"
	"encoding/json"
	"fmt"

	"ecad/sinks"
)

// Action makes an action as the rules would. Its id is "id-" and the sequence.
func Action(sequence int, key, data string) sinks.Action {
	quoted, _ := json.Marshal(key)
	head := fmt.Sprintf(`{"specversion":"1.0","id":"id-%d","source":"ecad/ecad","type":"too-hot","subject":"thermometers",`+
		`"time":"2026-03-01T09:30:00.123456Z","datacontenttype":"application/json","sequence":"%020d",`+
		`"txid":"7421","position":"0/16B3748","partitionkey":%s,"data":`, sequence, sequence, quoted)
	return sinks.Action{Sequence: uint64(sequence), Key: []byte(key), Body: []byte(head + data + "}"), DataAt: len(head)}
}

// Actions makes count actions from the sequence first on, dealt over so many keys.
func Actions(first, count, keys int) []sinks.Action {
	actions := make([]sinks.Action, count)
	for i := range actions {
		actions[i] = Action(first+i, fmt.Sprintf("key-%d", (first+i)%keys), fmt.Sprintf(`{"n":%d}`, first+i))
	}
	return actions
}

// Compare compares the bodies that a consumer got, in order, with the actions that it should have got. It returns
// the number of repeats, and an error if an action is lost, altered, invented or first seen out of its key's order.
func Compare(want []sinks.Action, got [][]byte) (repeats int, err error) {
	keys, pending := map[string]string{}, map[string][][]byte{}
	for _, action := range want {
		keys[string(action.Body)] = string(action.Key)
		pending[string(action.Key)] = append(pending[string(action.Key)], action.Body)
	}
	seen := map[string]bool{}
	for _, body := range got {
		key, known := keys[string(body)]
		switch {
		case !known:
			return repeats, fmt.Errorf("invented or altered: %.300s", body)
		case seen[string(body)]:
			repeats++
		case !bytes.Equal(pending[key][0], body):
			return repeats, fmt.Errorf("out of order: %.300s\ncame before %.300s", body, pending[key][0])
		default:
			seen[string(body)], pending[key] = true, pending[key][1:]
		}
	}
	for _, bodies := range pending {
		if len(bodies) > 0 {
			return repeats, fmt.Errorf("lost: %.300s", bodies[0])
		}
	}
	return repeats, nil
}
