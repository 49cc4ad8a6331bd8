package postgres

import (
	"maps"
	"sync"

	"ecad/change"
)

// partitionLog passes two facts from the stream to the audit: which tables were truncated as a whole, and which
// partitions were written, since one may be created and dropped between two audits.
type partitionLog struct {
	mutex     sync.Mutex
	truncated map[uint32]uint32 // by table, the last transaction to do so
	written   map[writtenPartition]change.TableName
}

type writtenPartition struct{ table, oid uint32 }

func (l *partitionLog) noteTruncate(table, xid uint32) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.truncated == nil {
		l.truncated = map[uint32]uint32{}
	}
	l.truncated[table] = xid
}

func (l *partitionLog) noteWrite(table uint32, partition *relation) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.written == nil {
		l.written = map[writtenPartition]change.TableName{}
	}
	l.written[writtenPartition{table, partition.oid}] = partition.name
}

func (l *partitionLog) writtenSoFar() map[writtenPartition]change.TableName {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return maps.Clone(l.written)
}

// forget drops the partitions that an audit has dealt with.
func (l *partitionLog) forget(audited map[writtenPartition]change.TableName) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for partition := range audited {
		delete(l.written, partition)
	}
}

func (l *partitionLog) truncatedAfter(table, xid uint32) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	last, found := l.truncated[table]
	return found && isLater(last, xid)
}
