package evaluator

import (
	"cmp"
	"encoding/binary"

	"ecad/internal/codec"
	"ecad/internal/state"
)

// preparedStore keeps prepared transactions in the same commits as the position.
type preparedStore struct{ state state.Store }

func preparedPrefix(name string) []byte { return codec.AppendString(state.Prepared.Key(), name) }

func (s preparedStore) PutChunk(name string, index int, chunk []byte) error {
	s.state.Set(binary.BigEndian.AppendUint64(preparedPrefix(name), uint64(index)), chunk)
	return s.state.Err()
}

func (s preparedStore) ReadChunks(name string, visit func(chunk []byte) error) (err error) {
	state.ScanPrefix(s.state, preparedPrefix(name), func(_, chunk []byte) bool {
		err = visit(chunk)
		return err == nil
	})
	return cmp.Or(err, s.state.Err())
}

func (s preparedStore) Delete(name string) error {
	state.ScanPrefix(s.state, preparedPrefix(name), func(key, _ []byte) bool {
		s.state.Delete(key)
		return true
	})
	return s.state.Err()
}
