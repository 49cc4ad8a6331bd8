package mysql

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	binlog "github.com/go-mysql-org/go-mysql/replication"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/mysql/internal/cell"
)

// tableIDSize is the width of the id that a table map and its rows start with. Two bytes of flags follow.
const tableIDSize, tableHeaderSize = 6, 8

// Flags of a rows event.
const (
	noForeignKeyChecks = 1 << 1
	cascadesAreLogged  = 1 << 4 // from MySQL 9.6; MariaDB gives the bit no meaning
)

type rowsLayout struct {
	op           change.Op
	hasExtraData bool
	compressed   bool
	hasOptions   bool // each new image says which of its JSON values are only differences
}

var rowsLayouts = [...]rowsLayout{
	binlog.WRITE_ROWS_EVENTv1:                      {op: change.Insert},
	binlog.UPDATE_ROWS_EVENTv1:                     {op: change.Update},
	binlog.DELETE_ROWS_EVENTv1:                     {op: change.Delete},
	binlog.WRITE_ROWS_EVENTv2:                      {op: change.Insert, hasExtraData: true},
	binlog.UPDATE_ROWS_EVENTv2:                     {op: change.Update, hasExtraData: true},
	binlog.DELETE_ROWS_EVENTv2:                     {op: change.Delete, hasExtraData: true},
	binlog.PARTIAL_UPDATE_ROWS_EVENT:               {op: change.Update, hasExtraData: true, hasOptions: true},
	binlog.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1:  {op: change.Insert, compressed: true},
	binlog.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1: {op: change.Update, compressed: true},
	binlog.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1: {op: change.Delete, compressed: true},
}

func (d *decoder) rows(eventType binlog.EventType, body []byte) error {
	if len(body) < tableHeaderSize {
		return errMalformed
	}
	id := cell.LittleEndian(body[:tableIDSize])
	shape, mapped := d.shapes.byID(id)
	switch {
	case !mapped && id&0xffffff == 0xffffff: // holds no rows, and only marks the end of a statement
		return nil
	case !mapped:
		return errMalformed
	case shape == nil:
		return nil
	case shape.unreadable != "":
		return d.tableGap(shape.table.TableName, shape.unreadable, shape.remedy)
	}
	layout := &rowsLayouts[eventType]
	images, whole, err := layout.images(body[tableHeaderSize:], len(shape.formats))
	if err != nil {
		return err
	}
	if !whole {
		return d.tableGap(shape.table.TableName, "without all its columns (binlog_row_image was not FULL)",
			d.shapes.setting("binlog_row_image", "FULL")+" and let no session override it")
	}
	flags := binary.LittleEndian.Uint16(body[tableIDSize:])
	return d.emitRows(shape, layout, images, flags&noForeignKeyChecks != 0 || flags&cascadesAreLogged != 0 && !d.shapes.mariaDB)
}

func (d *decoder) tableGap(table change.TableName, how, remedy string) error {
	return d.skipGap(&replication.Gap{Cause: fmt.Sprintf("a write to %s in %s was logged %s", table, d.place(), how), Remedy: remedy})
}

// images finds the row images, and reports whether they hold every column.
func (l *rowsLayout) images(body []byte, columns int) (images []byte, whole bool, err error) {
	if l.hasExtraData {
		if len(body) < 2 || len(body) < int(binary.LittleEndian.Uint16(body)) {
			return nil, false, errMalformed
		}
		body = body[binary.LittleEndian.Uint16(body):]
	}
	const twoBytesFollow = 0xfc
	switch {
	case len(body) >= 3 && body[0] == twoBytesFollow && int(binary.LittleEndian.Uint16(body[1:])) == columns:
		body = body[3:]
	case len(body) >= 1 && int(body[0]) == columns:
		body = body[1:]
	default:
		return nil, false, errMalformed
	}
	bitmaps, size := 1, (columns+7)/8
	if l.op == change.Update {
		bitmaps = 2
	}
	if len(body) < bitmaps*size {
		return nil, false, errMalformed
	}
	for ; bitmaps > 0; bitmaps, body = bitmaps-1, body[size:] {
		for i, present := range body[:size] {
			if bits.TrailingZeros8(^present) < min(8, columns-8*i) {
				return nil, false, nil
			}
		}
	}
	if l.compressed {
		if body, err = cell.Inflate(body); err != nil {
			return nil, false, errMalformed
		}
	}
	return body, true, nil
}

func (d *decoder) emitRows(shape *shape, layout *rowsLayout, images []byte, noCascade bool) (err error) {
	c := change.Change{Op: layout.op, Table: shape.table, NoCascade: noCascade && layout.op != change.Insert}
	for len(images) > 0 {
		if c.Op != change.Insert {
			if c.Old, images, err = d.image(shape, images); err != nil {
				return err
			}
		}
		if layout.hasOptions {
			var partial bool
			images, partial = shape.cutValueOptions(images)
			if partial {
				return d.tableGap(shape.table.TableName, "with only the changed part of a JSON value (binlog_row_value_options was PARTIAL_JSON)",
					d.shapes.setting("binlog_row_value_options", "")+" and let no session override it")
			}
		}
		if c.Op != change.Delete {
			if c.New, images, err = d.image(shape, images); err != nil {
				return err
			}
		}
		if err := d.out.write(&c); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) image(shape *shape, images []byte) (change.Row, []byte, error) {
	data, rest, err := cell.AppendImage(d.slab.Next(), shape.formats, images)
	if err != nil {
		return change.Row{}, nil, badEvent("holds a row that does not fit " + shape.table.String())
	}
	return d.slab.Keep(shape.table, data), rest, nil
}

// cutValueOptions passes a byte of options and, if that is set, a bit for each JSON column.
func (s *shape) cutValueOptions(images []byte) (rest []byte, partial bool) {
	if len(images) == 0 || images[0] == 0 {
		return images[min(1, len(images)):], false
	}
	end := min(1+(s.jsonColumns+7)/8, len(images))
	for _, flags := range images[1:end] {
		partial = partial || flags != 0
	}
	return images[end:], partial
}
