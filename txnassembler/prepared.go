package txnassembler

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"ecad/change"
	"ecad/internal/codec"
)

// ErrUnknownPrepared means that a transaction was committed whose writes were logged before the stream's start.
// They are unknown, and may or may not have touched a watched table.
var ErrUnknownPrepared = errors.New("it was prepared before ecad began to read the log, so rules did not see its writes")

// PreparedStore keeps prepared (XA) transactions until their outcome. Its changes must become durable no later
// than the End of the event that caused them, and a Delete no earlier. Reads must see all earlier calls.
type PreparedStore interface {
	// PutChunk stores a part of the named transaction, about 256 KiB unless one write is larger. Indexes count
	// from 0. The store may keep chunk.
	PutChunk(name string, index int, chunk []byte) error
	// ReadChunks visits the chunks by index, none for an unknown name, and returns visit's first error. A chunk
	// need last only for its visit.
	ReadChunks(name string, visit func(chunk []byte) error) error
	// Delete removes the chunks of that name, if there are any.
	Delete(name string) error
}

const chunkSize = 256 << 10

// A chunk is its index as a uvarint, then items that each begin with one of these. The numbers are stored in
// data_dir: append only.
const (
	shapeItem   = iota + 1 // a table, which takes the next number
	writeItem              // a change with numbered shapes
	messageItem            // a name and a payload
	endItem                // the last item; without it, the transaction is incomplete
)

// Done says that the transaction has been applied in full, so a prepared one may leave the PreparedStore.
func (a *Assembler) Done(txn *Transaction) error {
	if !txn.prepared {
		return nil
	}
	return a.forgetPrepared(txn.preparedName)
}

func (a *Assembler) forgetPrepared(name string) error {
	if err := a.prepared.Delete(name); err != nil {
		return fmt.Errorf("remove prepared transaction %s: %w", name, err)
	}
	return nil
}

func (a *Assembler) prepare(name string) error {
	// An attempt cut short by a crash may have left chunks.
	if err := a.forgetPrepared(name); err != nil {
		return err
	}
	writer := chunkWriter{store: a.prepared, name: name, chunk: binary.AppendUvarint(nil, 0)}
	if err := writer.transaction(&a.txn); err != nil {
		return fmt.Errorf("store prepared transaction %s: %w", name, err)
	}
	return nil
}

type chunkWriter struct {
	store  PreparedStore
	name   string
	index  int
	chunk  []byte
	head   []byte
	shapes codec.Shapes
}

func (w *chunkWriter) transaction(txn *Transaction) error {
	if err := txn.Each(w.write); err != nil {
		return err
	}
	for _, message := range txn.Messages {
		w.chunk = codec.AppendBytes(codec.AppendString(append(w.chunk, messageItem), message.Name), message.Payload)
		if err := w.putIfFull(); err != nil {
			return err
		}
	}
	return w.store.PutChunk(w.name, w.index, append(w.chunk, endItem))
}

func (w *chunkWriter) write(c *change.Change) error {
	known := len(w.shapes.List())
	w.head = w.shapes.AppendHead(w.head[:0], c)
	for _, shape := range w.shapes.List()[known:] {
		w.chunk = codec.AppendTable(append(w.chunk, shapeItem), shape)
	}
	w.chunk = append(append(w.chunk, writeItem), w.head...)
	w.chunk = append(append(w.chunk, c.Old.Data...), c.New.Data...)
	return w.putIfFull()
}

func (w *chunkWriter) putIfFull() error {
	if len(w.chunk) < chunkSize {
		return nil
	}
	err := w.store.PutChunk(w.name, w.index, w.chunk)
	w.index++
	w.chunk = binary.AppendUvarint(nil, uint64(w.index))
	return err
}

func (a *Assembler) loadPrepared(name string) error {
	loader := chunkLoader{assembler: a}
	err := a.prepared.ReadChunks(name, loader.load)
	switch {
	case err != nil:
	case loader.chunks == 0:
		err = ErrUnknownPrepared
	case !loader.ended:
		err = codec.ErrCorrupt
	default:
		a.txn.prepared, a.txn.preparedName = true, name
		return nil
	}
	return fmt.Errorf("commit of prepared transaction %s: %w", name, err)
}

type chunkLoader struct {
	assembler *Assembler
	shapes    []*change.Table
	chunks    uint64
	ended     bool
}

func (l *chunkLoader) load(chunk []byte) error {
	reader := codec.NewReader(bytes.Clone(chunk))
	if reader.Uvarint() != l.chunks || l.ended {
		return codec.ErrCorrupt
	}
	l.chunks++
	for reader.Len() > 0 {
		switch reader.Byte() {
		case shapeItem:
			l.shapes = append(l.shapes, reader.Table())
		case writeItem:
			var c change.Change
			reader.NumberedChange(&c, l.shapes)
			if reader.Err() != nil {
				return reader.Err()
			}
			// This adapts the write again, for a column that has been redacted meanwhile.
			if err := l.assembler.write(c); err != nil {
				return err
			}
		case messageItem:
			txn := &l.assembler.txn
			txn.Messages = append(txn.Messages, Message{reader.String(), bytes.Clone(reader.Bytes())})
		case endItem:
			l.ended = true
		default:
			reader.Fail()
		}
	}
	return reader.Err()
}

// memoryStore serves a stream that is never resumed.
type memoryStore map[string][][]byte

func (s memoryStore) PutChunk(name string, _ int, chunk []byte) error {
	s[name] = append(s[name], chunk)
	return nil
}

func (s memoryStore) ReadChunks(name string, visit func([]byte) error) error {
	for _, chunk := range s[name] {
		if err := visit(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (s memoryStore) Delete(name string) error {
	delete(s, name)
	return nil
}
