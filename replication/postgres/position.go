package postgres

import (
	"fmt"
	"strconv"

	"github.com/jackc/pglogrepl"

	"ecad/change"
)

// history identifies one line of WAL: a cluster, and its timeline since the last promotion or recovery.
type history struct {
	system   uint64
	timeline int32
}

// position is the end of a record. A transaction is before it if its commit record begins before it.
type position struct {
	history
	lsn pglogrepl.LSN
	// Lapses of the publication that ended at or before lapsesKnownTo are no gap: they came before this reader began,
	// or were accepted.
	lapsesKnownTo pglogrepl.LSN
}

const tokenFormat = "pg1:%d:%d:%X:%X"

func (h history) at(lsn pglogrepl.LSN) position {
	return position{history: h, lsn: lsn, lapsesKnownTo: lsn}
}

func (p position) String() string { return p.lsn.String() }

func (p position) Token() string {
	return fmt.Sprintf(tokenFormat, p.system, p.timeline, uint64(p.lsn), uint64(p.lapsesKnownTo))
}

func (p position) Reached(target change.Position) bool {
	other, ok := target.(position)
	if ok && p.system != other.system {
		return p.system > other.system // a system id begins with the time of initdb
	}
	return ok && p.lsn >= other.lsn
}

func (s *source) ParsePosition(token string) (change.Position, error) {
	var p position
	_, err := fmt.Sscanf(token, tokenFormat, &p.system, &p.timeline, (*uint64)(&p.lsn), (*uint64)(&p.lapsesKnownTo))
	if err != nil || p.Token() != token {
		return nil, fmt.Errorf("%q is not a Postgres position: does data_dir belong to another source?", token)
	}
	return p, nil
}

func ownPosition(from change.Position) (position, error) {
	p, ok := from.(position)
	if !ok {
		return p, fmt.Errorf("%v is not a Postgres position", from)
	}
	return p, nil
}

// appendLSN adds what LSN.String returns, without its allocations.
func appendLSN(text []byte, lsn pglogrepl.LSN) []byte {
	start := len(text)
	text = append(strconv.AppendUint(text, uint64(lsn>>32), 16), '/')
	text = strconv.AppendUint(text, uint64(uint32(lsn)), 16)
	for i := start; i < len(text); i++ {
		if text[i] >= 'a' {
			text[i] -= 'a' - 'A'
		}
	}
	return text
}
