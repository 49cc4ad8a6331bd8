package codec

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"ecad/change"
	"ecad/internal/foreignkey"
)

type storedKeys struct {
	Name      change.TableName    `json:"name"`
	Shape     []byte              `json:"shape,omitempty"`
	Keys      []foreignkey.Key    `json:"keys,omitempty"`
	Virtual   []string            `json:"virtual,omitempty"`
	Generated map[string][]string `json:"generated,omitempty"`
	Denied    string              `json:"denied,omitempty"`
}

type storedCollation struct {
	Levels   []storedWeights `json:"levels,omitempty"`
	PadSpace bool            `json:"pad_space,omitempty"`
}

// storedWeights has bytes, since a weight is no text.
type storedWeights struct {
	Pages  map[rune][]byte `json:"pages"`
	Others []byte          `json:"others,omitempty"`
}

type storedCatalog struct {
	Tables     []storedKeys               `json:"tables"`
	Collations map[string]storedCollation `json:"collations"`
}

// AppendForeignKeys adds a catalog. Equal ones give equal bytes.
func AppendForeignKeys(dst []byte, catalog *foreignkey.Catalog) []byte {
	stored := storedCatalog{Collations: map[string]storedCollation{}}
	for _, name := range slices.SortedFunc(maps.Keys(catalog.Tables), change.TableName.Compare) {
		table := catalog.Tables[name]
		keys := storedKeys{Name: name, Keys: table.Keys, Virtual: table.Virtual, Generated: table.Generated}
		if table.Shape != nil {
			keys.Shape = AppendWholeTable(nil, table.Shape)
		}
		if table.Denied != nil {
			keys.Denied = table.Denied.Error()
		}
		stored.Tables = append(stored.Tables, keys)
	}
	for name, collation := range catalog.Collations {
		c := storedCollation{PadSpace: collation.PadSpace}
		for _, level := range collation.Levels {
			weights := storedWeights{Pages: map[rune][]byte{}, Others: []byte(level.Others)}
			for number, page := range level.Pages {
				for _, weight := range page {
					weights.Pages[number] = AppendString(weights.Pages[number], weight)
				}
			}
			c.Levels = append(c.Levels, weights)
		}
		stored.Collations[name] = c
	}
	text, _ := json.Marshal(stored) // it holds only strings, numbers and bytes
	return AppendBytes(dst, text)
}

// ForeignKeys reads what AppendForeignKeys wrote. It returns nil on failure.
func (r *Reader) ForeignKeys() *foreignkey.Catalog {
	var stored storedCatalog
	if json.Unmarshal(r.Bytes(), &stored) != nil {
		r.Fail()
		return nil
	}
	catalog := &foreignkey.Catalog{Tables: map[change.TableName]*foreignkey.Table{}, Collations: map[string]*foreignkey.Collation{}}
	for _, keys := range stored.Tables {
		table := &foreignkey.Table{Keys: keys.Keys, Virtual: keys.Virtual, Generated: keys.Generated, Shape: NewReader(keys.Shape).WholeTable()}
		if keys.Denied != "" {
			table.Denied = errors.New(keys.Denied)
		}
		catalog.Tables[keys.Name] = table
	}
	for name, c := range stored.Collations {
		collation := &foreignkey.Collation{PadSpace: c.PadSpace}
		for _, level := range c.Levels {
			weights := foreignkey.Weights{Pages: map[rune]*[foreignkey.PageSize]string{}, Others: string(level.Others)}
			for number, packed := range level.Pages {
				page, fields := new([foreignkey.PageSize]string), NewReader(packed)
				for i := range page {
					page[i] = fields.String()
				}
				weights.Pages[number] = page
			}
			collation.Levels = append(collation.Levels, weights)
		}
		catalog.Collations[name] = collation
	}
	return catalog
}
