package mysql

import (
	"cmp"
	"fmt"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/mysql/internal/cell"
)

// sliceSettings have text arrive unconverted, and sorted by as many bytes as an index may have.
const sliceSettings = "SET character_set_results = NULL, max_sort_length = 4096, net_write_timeout = " + maxServerTimeout

// slice is the queries that read one snapshot, on a session with sliceSettings.
type slice struct {
	reader *connection
	table  *catalogTable
	key    key
	limit  int
	after  [][]byte // exact values of the key; nil from the start
	search string   // in place of after: the condition that finds that key
}

func newSlice(reader *connection, table *catalogTable, request replication.SnapshotRequest) (s *slice, err error) {
	s = &slice{reader: reader, table: table, limit: request.Limit}
	if s.key, err = table.key(request.Key); err != nil {
		return nil, err
	}
	if request.Cursor != nil {
		s.after, err = s.key.readCursor(request.Cursor)
	} else if len(request.After) > 0 {
		s.after, s.search, err = s.key.fromCells(request.After)
	}
	return s, err
}

// bounds returns the condition that the slice's rows meet, and the next slice's cursor.
//
// A slice ends at a key, not after a number of rows. So the slices hold each row once even where the server's
// sorting and its comparisons disagree, as they do for long values and in some collations, or where keys tie.
func (s *slice) bounds() (condition string, cursor []byte, err error) {
	if s.search != "" {
		s.after, err = s.keyAt(s.search, 0)
		if s.after == nil {
			return "", nil, cmp.Or(err, replication.ErrStaleCursor)
		}
	}
	condition = "TRUE"
	if s.after != nil {
		if condition, _, err = s.key.compare(s.after); err != nil {
			return "", nil, err
		}
	}
	if s.limit == 0 {
		return condition, nil, nil
	}
	last, err := s.keyAt(condition, s.limit-1)
	if last == nil {
		return condition, nil, err
	}
	_, upTo, err := s.key.compare(last)
	if err != nil {
		return "", nil, err
	}
	cursor, err = s.key.cursor(last)
	return condition + " AND " + upTo, cursor, err
}

// keyAt returns the exact key of the row at an offset among those that meet the condition, or nil if they are fewer.
func (s *slice) keyAt(condition string, offset int) (values [][]byte, err error) {
	var selectors []string
	for _, part := range s.key {
		selectors = append(selectors, part.exact.Selector(part.sql))
	}
	err = s.query(s.statement(selectors, condition)+fmt.Sprint(" LIMIT 1 OFFSET ", offset), func(fields []gomysql.FieldValue) error {
		for i := range fields {
			data, err := s.key[i].exact.AppendSelected(nil, &fields[i])
			if err != nil {
				return err
			}
			value, _ := change.NextCell(data)
			values = append(values, value)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// eachRow names every column, since * leaves out the invisible ones.
func (s *slice) eachRow(condition string, visit func(change.Row) error) error {
	var selectors []string
	columns := s.table.columns
	for i := range columns {
		selectors = append(selectors, columns[i].format.Selector(quoteName(columns[i].name)))
	}
	var slab cell.Slab
	shape := s.table.shape()
	return s.query(s.statement(selectors, condition), func(fields []gomysql.FieldValue) (err error) {
		data := slab.Next()
		for i := range fields {
			if data, err = columns[i].format.AppendSelected(data, &fields[i]); err != nil {
				return fmt.Errorf("column %s: %w", columns[i].name, err)
			}
		}
		return visit(slab.Keep(shape, data))
	})
}

// statement builds a SELECT. It is HIGH_PRIORITY so as not to queue behind MyISAM's writers, which are waiting for the
// snapshot's lock.
func (s *slice) statement(selectors []string, condition string) string {
	sql := "SELECT HIGH_PRIORITY " + strings.Join(selectors, ", ") + " FROM " + quoteTable(s.table.name) + " WHERE " + condition
	if len(s.key) > 0 {
		sql += s.key.orderBy()
	}
	return sql
}

// query asks for as large a sort buffer as it turns out to need: MySQL puts whole JSON and geometry values in it.
func (s *slice) query(sql string, visit func([]gomysql.FieldValue) error) error {
	const firstSortBuffer, maxSortBuffer int64 = 4 << 20, 16 << 30
	for size := firstSortBuffer; ; size *= 4 {
		begun := false
		var result gomysql.Result
		err := s.reader.client.ExecuteSelectStreaming(sql, &result, func(fields []gomysql.FieldValue) error {
			begun = true
			return visit(fields)
		}, nil)
		if begun || errorCode(err) != gomysql.ER_OUT_OF_SORTMEMORY {
			return s.reader.explainDenial("SELECT", quoteTable(s.table.name), err)
		}
		if size > maxSortBuffer {
			return &replication.Problem{Cause: fmt.Sprintf("the server cannot sort %s: %v", s.table.name, err),
				Remedy: "raise the server's limit on sort_buffer_size, or leave the table's key out of the config, so that its primary key gives the order"}
		}
		if _, err := s.reader.client.Execute(fmt.Sprint("SET sort_buffer_size = ", size)); err != nil {
			return err
		}
	}
}
