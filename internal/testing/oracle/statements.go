package oracle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// Few keys and few values make one transaction touch a row several times, and often put it back as it was.
const (
	keysInUse   = 10
	keylessKeys = 3
)

// script makes up one transaction. It follows which keys exist, so that no statement fails.
type script struct {
	random     *rand.Rand
	first      int  // of the writer's ids
	keyless    bool // only one writer has that table: on MySQL, writers would lock each other's rows in it
	present    [keysInUse]bool
	savepoints [][keysInUse]bool
}

func (s *script) statements(before contents) (statements []string) {
	s.present, s.savepoints = [keysInUse]bool{}, nil
	for _, r := range before.keyed {
		s.present[r.ID-s.first] = true
	}
	for range 1 + s.random.IntN(1+s.random.IntN(14)) {
		statements = append(statements, s.next())
	}
	return statements
}

func (s *script) next() string {
	key := s.random.IntN(keysInUse)
	id, free := s.first+key, slices.Index(s.present[:], false)
	switch choice := s.random.IntN(100); {
	case choice < 8:
		s.savepoints = append(s.savepoints, s.present)
		return fmt.Sprint("savepoint s", len(s.savepoints))
	case choice < 20 && len(s.savepoints) > 0:
		return s.leaveSavepoint()
	case choice < 24:
		return fmt.Sprintf("update accounts set n = 2 - n where id between %d and %d", id, s.first+keysInUse)
	case choice < 45 && s.keyless:
		return s.keylessWrite()
	case !s.present[key]:
		s.present[key] = true
		return fmt.Sprintf("insert into accounts values (%d, %s, %s)", id, s.number(), s.text())
	case choice < 55 && free >= 0:
		s.present[key], s.present[free] = false, true
		return fmt.Sprintf("update accounts set id = %d where id = %d", s.first+free, id)
	case choice < 70:
		s.present[key] = false
		return fmt.Sprint("delete from accounts where id = ", id)
	case choice < 85:
		return fmt.Sprintf("update accounts set n = %s where id = %d", s.number(), id)
	}
	return fmt.Sprintf("update accounts set note = %s where id = %d", s.text(), id)
}

func (s *script) leaveSavepoint() string {
	depth := 1 + s.random.IntN(len(s.savepoints))
	if s.random.IntN(4) == 0 {
		s.savepoints = s.savepoints[:depth-1]
		return fmt.Sprint("release savepoint s", depth)
	}
	s.present, s.savepoints = s.savepoints[depth-1], s.savepoints[:depth]
	return fmt.Sprint("rollback to savepoint s", depth)
}

func (s *script) keylessWrite() string {
	id := s.first + s.random.IntN(keylessKeys)
	switch s.random.IntN(5) {
	case 0:
		return fmt.Sprint("delete from marks where id = ", id)
	case 1:
		return fmt.Sprintf("update marks set n = %s where id = %d", s.number(), id)
	case 2:
		return fmt.Sprintf("insert into marks values (%d, 1, null), (%[1]d, 1, null)", id)
	}
	return fmt.Sprintf("insert into marks values (%d, %s, %s)", id, s.number(), s.text())
}

func (s *script) number() string {
	switch choice := s.random.IntN(6); choice {
	case 3:
		return "null"
	case 4, 5:
		return strconv.FormatInt(s.random.Int64N(1<<62)-1<<61, 10)
	default:
		return strconv.Itoa(choice)
	}
}

func (s *script) text() string {
	var size int
	switch choice := s.random.IntN(400); {
	case choice == 0:
		size = 60_000
	case choice < 12:
		size = 2500 + s.random.IntN(6000) // Postgres stores this out of line, since it does not compress
	default:
		short := []string{"null", "null", "''", "'null'", "'a'", "'A'", `'it''s "so"'`, "'naïve 世界 🙂'", "'two\nlines'"}
		return short[s.random.IntN(len(short))]
	}
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(strconv.FormatUint(s.random.Uint64(), 36))
	}
	return "'" + text.String() + "'"
}
