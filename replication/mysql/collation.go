package mysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"ecad/internal/foreignkey"
)

// collationID names a collation's weights, which never change.
type collationID struct {
	mariaDB bool
	name    string
}

// knownCollations is a cache, which saves each reload from reading some 130,000 weights.
var knownCollations = struct {
	sync.Mutex
	byID map[collationID]*foreignkey.Collation
}{byID: map[collationID]*foreignkey.Collation{}}

const (
	// ideographPage is the first page past the alphabets and the emoji. From there on, a collation either distinguishes
	// all characters or none, except for the compatibility ideographs, the tags and the variation selectors.
	ideographPage  = 0x200
	weightedPages  = "page.n <= 0x200 OR page.n BETWEEN 0x2f8 AND 0x2fa OR page.n IN (0xe00, 0xe01)"
	basicPlaneOnly = "page.n < 0x100"
)

// readCollation asks the server for the weight of each character.
func (c *connection) readCollation(ctx context.Context, charset, name string) (*foreignkey.Collation, error) {
	knownCollations.Lock()
	defer knownCollations.Unlock()
	id := collationID{c.mariaDB, name}
	if known := knownCollations.byID[id]; known != nil {
		return known, nil
	}
	collated := func(text string) string {
		return fmt.Sprintf("CONVERT(%s USING %s) COLLATE %s", text, quoteName(charset), quoteName(name))
	}
	padded, err := c.queryRow(ctx, "SELECT "+collated("'a'")+" = "+collated("'a '"))
	if err != nil {
		return nil, err
	}
	collation := &foreignkey.Collation{PadSpace: padded[0] == "1"}
	if !strings.HasSuffix(name, "_bin") {
		pages := basicPlaneOnly
		if slices.Contains([]string{"utf8mb4", "utf16", "utf16le", "utf32", "gb18030"}, charset) {
			pages = weightedPages
		}
		if collation.Levels, err = c.readWeights(ctx, name, collated("CHAR(page.n * 256 + place.n USING utf32)"), pages); err != nil {
			return nil, fmt.Errorf("reading the collation %s: %w", name, err)
		}
	}
	knownCollations.byID[id] = collation
	return collation, nil
}

func (c *connection) readWeights(ctx context.Context, name, character, pages string) ([]foreignkey.Weights, error) {
	selected, count := "WEIGHT_STRING("+character+")", 1
	if strings.Contains(name, "_as_") || strings.HasSuffix(name, "_w2") || strings.Contains(name, "_ai_cs") {
		count = 4 // the most that any collation has
		if c.mariaDB {
			selected = fmt.Sprintf("WEIGHT_STRING(%[1]s LEVEL 1), WEIGHT_STRING(%[1]s LEVEL 2), WEIGHT_STRING(%[1]s LEVEL 3), ''", character)
		}
	}
	rows, err := c.query(ctx, "WITH digit (n) AS (SELECT 0 UNION SELECT 1 UNION SELECT 2 UNION SELECT 3), "+
		"place (n) AS (SELECT DISTINCT a.n * 64 + b.n * 16 + c.n * 4 + d.n FROM digit a, digit b, digit c, digit d), "+
		"page (n) AS (SELECT DISTINCT a.n * 1024 + b.n * 256 + place.n FROM digit a, digit b, place) "+
		"SELECT page.n, place.n, "+selected+" FROM page, place WHERE ("+pages+") AND page.n NOT BETWEEN 0xd8 AND 0xdf")
	if err != nil {
		return nil, err
	}
	levels := make([]foreignkey.Weights, count)
	for i := range levels {
		levels[i].Pages = map[rune]*[foreignkey.PageSize]string{}
	}
	for _, row := range rows {
		page, _ := strconv.ParseInt(row[0], 10, 32)
		place, _ := strconv.ParseUint(row[1], 10, 8)
		weights := row[2:]
		if len(weights) < count {
			weights = splitLevels(weights[0], count)
		}
		for i, weight := range weights {
			if levels[i].Pages[rune(page)] == nil {
				levels[i].Pages[rune(page)] = new([foreignkey.PageSize]string)
			}
			levels[i].Pages[rune(page)][place] = weight
		}
	}
	for i := range levels {
		if levels[i].Pages[0] == nil {
			return nil, fmt.Errorf("the server gave %d weights, without those of ASCII", len(rows))
		}
		if page := levels[i].Pages[ideographPage]; page != nil && page[0] == page[1] {
			levels[i].Others = page[0]
		}
	}
	return levels, nil
}

// splitLevels cuts MySQL's weights, of two bytes each, at those that are zero.
func splitLevels(weights string, count int) []string {
	levels, level := make([]string, count), 0
	for ; len(weights) >= 2 && level < count; weights = weights[2:] {
		if weights[:2] == "\x00\x00" {
			level++
		} else {
			levels[level] += weights[:2]
		}
	}
	return levels
}
