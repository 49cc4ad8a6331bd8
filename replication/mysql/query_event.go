package mysql

import (
	"bytes"
	"encoding/binary"

	binlog "github.com/go-mysql-org/go-mysql/replication"

	"ecad/replication/mysql/internal/cell"
	"ecad/replication/mysql/internal/statement"
)

// queryEvent is a logged statement, and what the server noted of the session that ran it.
type queryEvent struct {
	text      []byte
	database  string
	size      uint32 // of the whole event
	began     uint32 // Unix time
	session   sessionID
	mode      statement.Mode
	collation uint64 // of the client's character set

	// threadSpecific is set if the statement used a temporary table. But CONNECTION_ID() and DROP TABLE set it too,
	// and in a stored procedure it stays set for all later statements.
	threadSpecific bool
	// listsDatabases is set by MySQL on what it logs only because binlog_format is STATEMENT, and on some DDL.
	listsDatabases bool
	// tentative is the start or the rollback of one of MariaDB's two-phase ALTERs, whose commit repeats the text.
	tentative bool
}

// sessionID is unique until the server restarts.
type sessionID struct{ server, thread uint32 }

func readQueryEvent(header *binlog.EventHeader, body []byte) (event queryEvent, err error) {
	variablesAt := 13
	if header.EventType == binlog.EXECUTE_LOAD_QUERY_EVENT {
		variablesAt += 13
	}
	if len(body) < variablesAt {
		return event, errMalformed
	}
	databaseAt := variablesAt + int(binary.LittleEndian.Uint16(body[11:]))
	textAt := databaseAt + int(body[8]) + 1
	if len(body) < textAt {
		return event, errMalformed
	}
	event.text = body[textAt:]
	if header.EventType == binlog.MARIADB_QUERY_COMPRESSED_EVENT {
		if event.text, err = cell.Inflate(event.text); err != nil {
			return event, errMalformed
		}
	}
	if string(event.text) == "BEGIN" { // by far the most common, and the rest does not matter for it
		return event, nil
	}
	event.database, event.size, event.began = string(body[databaseAt:textAt-1]), header.EventSize, header.Timestamp
	event.session = sessionID{header.ServerID, binary.LittleEndian.Uint32(body)}
	event.threadSpecific = header.Flags&binlog.LOG_EVENT_THREAD_SPECIFIC_F != 0
	event.readVariables(body[variablesAt:databaseAt])
	return event, nil
}

// The codes of status variables.
const (
	flagsCode, sqlModeCode, autoIncrementCode, charsetCode, timeZoneCode, catalogCode = 0, 1, 3, 4, 5, 6
	localeCode, databaseCharsetCode, updatedTablesCode, writtenCode, invokerCode      = 7, 8, 9, 10, 11
	databasesCode                                                                     = 12
	// MariaDB's own:
	microsecondsCode, xidCode, alterPhaseCode, collationsCode = 128, 129, 130, 131
)

var variableSizes = map[byte]int{flagsCode: 4, sqlModeCode: 8, autoIncrementCode: 4, charsetCode: 6, localeCode: 2,
	databaseCharsetCode: 2, updatedTablesCode: 8, writtenCode: 4, microsecondsCode: 3, xidCode: 8}

// readVariables ends at a code that it does not know, since values do not tell their size. Newer ones come last.
func (e *queryEvent) readVariables(variables []byte) {
	for len(variables) > 1 {
		code, value := variables[0], variables[1:]
		size, fixed := variableSizes[code]
		switch {
		case code == sqlModeCode:
			e.mode = statement.Mode(cell.LittleEndian(value[:min(size, len(value))]))
		case code == charsetCode:
			e.collation = cell.LittleEndian(value[:min(2, len(value))])
		case fixed:
		case code == timeZoneCode, code == catalogCode:
			size = 1 + int(value[0])
		case code == collationsCode:
			size = 1 + 4*int(value[0])
		case code == invokerCode: // a user and a host
			size = 1 + int(value[0])
			if size < len(value) {
				size += 1 + int(value[size])
			}
		default:
			const committed = 4
			e.listsDatabases, e.tentative = code == databasesCode, code == alterPhaseCode && value[0]&committed == 0
			return
		}
		variables = value[min(size, len(value)):]
	}
}

// inUTF8 reports whether the server wrote the text itself, and left it in UTF-8 whatever the client's character set.
func (e *queryEvent) inUTF8(inTransaction bool) bool {
	starts := func(prefix string) bool { return bytes.HasPrefix(e.text, []byte(prefix)) }
	ends := func(suffix string) bool { return bytes.HasSuffix(e.text, []byte(suffix)) }
	// Inside a transaction, CREATE TABLE is the first half of a CREATE TABLE … SELECT.
	return starts("SAVEPOINT ") || starts("ROLLBACK TO ") || inTransaction && (starts("CREATE TABLE ") || starts("CREATE OR REPLACE TABLE ")) ||
		ends("implicitly emptying in-memory table */") || ends("for memory table after a restart */")
}
