package mysql

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

const heartbeatPeriod = time.Second

// dump is a connection on which the server sends its binlog. go-mysql's BinlogSyncer is not used: it copies every
// event twice, boxes every column, and inflates a compressed transaction whole.
type dump struct {
	*packetReader
	connection *connection
	charsets   map[uint64]string // by collation id
	stop       func() bool
	serverID   uint32
	newestFile uint64 // when the dump was opened
}

// openDump returns once the server has accepted the position. The dump ends with ctx.
func (s *source) openDump(ctx context.Context, from *position) (*dump, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	d := &dump{connection: c, stop: context.AfterFunc(ctx, c.abort)}
	if err := d.request(ctx, from); err != nil {
		d.close()
		return nil, s.explainDumpError(ctx, from, err)
	}
	return d, nil
}

func (d *dump) request(ctx context.Context, from *position) (err error) {
	c := d.connection
	if err := c.verify(ctx, from); err != nil {
		return err
	}
	if d.charsets, err = c.charsets(ctx); err != nil {
		return err
	}
	if err := d.identify(ctx); err != nil {
		return err
	}
	// NONE says that we understand checksums, and applies only to the event that precedes the file's own format.
	settings := fmt.Sprintf("SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', "+
		"@master_heartbeat_period = %d, @source_heartbeat_period = %[1]d, net_write_timeout = %s", heartbeatPeriod, maxServerTimeout)
	if c.mariaDB {
		settings += ", @mariadb_slave_capability = 4"
		if from.byGTID {
			settings += ", @slave_gtid_strict_mode = 1, @slave_connect_state = " + quoteText(from.gtids.String())
		}
	}
	if err := c.exec(ctx, settings); err != nil {
		return err
	}
	c.client.ResetSequence()
	if err := c.client.WritePacket(dumpCommand(from)); err != nil {
		return err
	}
	d.packetReader = newPacketReader(c.client.Conn.Conn)
	return c.explainDenial("REPLICATION SLAVE", "*.*", d.awaitEvent())
}

func (d *dump) identify(ctx context.Context) error {
	status, err := d.connection.logStatus(ctx)
	if err != nil {
		return err
	}
	row, err := d.connection.queryRow(ctx, "SELECT @@server_id")
	if err != nil {
		return err
	}
	id, err := strconv.ParseUint(row[0], 10, 32)
	d.serverID, d.newestFile = uint32(id), newLogFile("", status.file).number
	return err
}

func (d *dump) decoder(out *emitter, catalog catalog, log *slog.Logger) *decoder {
	c := d.connection
	events := newDecoder(out, c.server, newShapes(out.request.Tables, c.mariaDB, c.foldsNames, d.charsets, catalog), log)
	// Thread ids rise, so a session with a higher one than ours has logged nothing before the stream.
	events.temporary = temporaryTables{server: d.serverID, firstThread: c.client.GetConnectionID(), firstFile: d.newestFile}
	return events
}

func dumpCommand(from *position) []byte {
	// The server disconnects a reader when another arrives with the same id. Configured ids are nearly always below this range.
	serverID := rand.Uint32() | 1<<31
	order, command := binary.LittleEndian, make([]byte, packetHeaderSize)
	if from.byGTID && !from.gtids.mariaDB {
		const noFlags, noFileName = 0, 0
		gtids := from.gtids.toLibrary().Encode()
		command = order.AppendUint16(append(command, gomysql.COM_BINLOG_DUMP_GTID), noFlags)
		command = order.AppendUint64(order.AppendUint32(order.AppendUint32(command, serverID), noFileName), firstOffset)
		return append(order.AppendUint32(command, uint32(len(gtids))), gtids...)
	}
	name, offset := from.file.name, from.offset
	if from.byGTID {
		name = ""
	}
	if from.byGTID || offset > math.MaxUint32 { // the decoder skips to an offset that the command cannot hold
		offset = firstOffset
	}
	command = order.AppendUint16(order.AppendUint32(append(command, gomysql.COM_BINLOG_DUMP), uint32(offset)), 0)
	return append(order.AppendUint32(command, serverID), name...)
}

func (d *dump) close() {
	d.stop()
	d.connection.abort()
}
