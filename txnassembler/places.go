package txnassembler

import "ecad/change"

// fewTables is how many tables a linear search finds faster than a map.
const fewTables = 8

// places counts a transaction's writes to each table.
type places struct {
	few  []tableCount
	more map[change.TableName]*uint64
}

type tableCount struct {
	table change.TableName
	count uint64
}

// counter returns the table's count, good until the next call.
func (p *places) counter(table change.TableName) *uint64 {
	for i := range p.few {
		if p.few[i].table == table {
			return &p.few[i].count
		}
	}
	if len(p.few) < fewTables {
		p.few = append(p.few, tableCount{table: table})
		return &p.few[len(p.few)-1].count
	}
	count := p.more[table]
	if count == nil {
		if p.more == nil {
			p.more = map[change.TableName]*uint64{}
		}
		count = new(uint64)
		p.more[table] = count
	}
	return count
}

func (p *places) reset() {
	if len(p.few) == fewTables {
		clear(p.more)
	}
	p.few = p.few[:0]
}
