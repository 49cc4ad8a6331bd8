package ddl

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ecad/change"
	"ecad/internal/authoring/inlineyaml"
	"ecad/internal/config"
	"ecad/internal/sqltoken"
)

// columnType is what a type says of each of its columns. Its Column has no name.
type columnType struct {
	change.Column
	Detail   // a domain may be NOT NULL, and have a default
	declared change.Declaration
}

type column struct {
	columnType
	isUnsent bool
}

func (c *columnType) hasDigits() bool {
	return slices.Contains([]change.ColumnKind{change.DecimalColumn, change.InstantColumn, change.DateTimeColumn, change.TimeOfDayColumn}, c.itemKind())
}

func (c *columnType) itemKind() change.ColumnKind {
	if c.Kind == change.ListColumn {
		return c.Element
	}
	return c.Kind
}

// beginsOption reports whether a column's type, or its default, ends here.
func beginsOption(rest tokens) bool {
	return rest[0].Is("not", "null", "default", "primary", "unique", "check", "references", "constraint", "generated", "as",
		"collate", "auto_increment", "comment", "on", "invisible", "using", "first", "after", "srid")
}

// cutOptions splits at the first option after the first token.
func cutOptions(words tokens) (head, options tokens) {
	if words.at(0).Is("(") {
		end := words.index(beginsOption)
		return words[:end], words[end:]
	}
	end := min(len(words), 1+words.from(1).index(beginsOption))
	return words[:end], words[end:]
}

func (d *dialect) parseColumn(words tokens) (c column, err error) {
	name := d.name(words[0])
	if len(words) < 2 {
		return c, fmt.Errorf("the column %q has no type; write it as in SQL: %[1]s text", name)
	}
	written, options := cutOptions(words[1:])
	if c.columnType, err = d.parseType(written); err != nil {
		return c, fmt.Errorf("the column %q %w", name, err)
	}
	c.Name = name
	d.applyOptions(&c, options)
	return c, nil
}

func (d *dialect) applyOptions(c *column, options tokens) {
	if check, _ := options.after("check"); d.isMariaDB && check.startsWith("(", "json_valid", "(") && c.Kind == change.TextColumn {
		c.Kind = change.JSONColumn // as MariaDB keeps a JSON column
	}
	if number, found := options.after("srid"); found {
		c.declared.SRID, _ = strconv.Atoi(number.at(0).Text)
	}
	isIdentity, isGenerated := options.has("as", "identity"), options.has("as", "(")
	c.NotNull = c.NotNull || options.has("not", "null") || isIdentity && !d.isShort
	c.isUnsent = isGenerated && !d.isMySQL && !d.isShort && (!d.sendsStored || !options.has("stored"))
	if value, found := options.after("default"); isIdentity || isGenerated || options.has("generated") || options.has("auto_increment") {
		c.Computed = true
	} else if found && len(value) > 0 {
		value, _ = cutOptions(value)
		d.setDefault(&c.columnType, value)
	}
}

// setDefault follows a literal and the present time. Any other expression is Computed.
func (d *dialect) setDefault(c *columnType, value tokens) {
	c.Default, c.IsNow, c.Computed = config.Data{}, false, false
	if end := value.index(func(rest tokens) bool { return rest.startsWith(":", ":") }); !slices.ContainsFunc(value[end:], isOperator) {
		value = value[:end]
	}
	for value.at(0).Is("(") && value[len(value)-1].Is(")") && value[1:len(value)-1].isBalanced() {
		value = value[1 : len(value)-1]
	}
	first, last := value.at(0), value.at(max(0, len(value)-1))
	_, isNumber := change.ParseNumber(value.text())
	switch {
	case first.Is("null"):
	case first.Is("now", "current_timestamp", "current_date", "localtimestamp", "transaction_timestamp", "curdate"):
		c.IsNow = d.isShort || !slices.ContainsFunc(value, isOperator)
		c.Computed = !c.IsNow
	case first.Is("true", "false"):
		c.Default = config.Data{Kind: config.BoolData, Text: strings.ToLower(first.Text)}
	case value.startsWith("array", "[", "]"):
		c.Default = config.Data{Kind: config.ListData}
	case first.Is("b") && last.Kind == sqltoken.String:
		bits, _ := strconv.ParseUint(last.Text, 2, 64)
		c.Default = config.Data{Kind: config.NumberData, Text: strconv.FormatUint(bits, 10)}
	case last.Kind == sqltoken.String && (len(value) == 1 || len(value) == 2 && strings.HasPrefix(first.Text, "_")): // after a character set
		d.setLiteral(c, last.Value())
	case isNumber:
		c.Default = config.Data{Kind: config.NumberData, Text: value.text()}
	default:
		c.Computed = true
	}
}

func isOperator(token sqltoken.Token) bool { return token.Is("+", "-", "*", "/", "|") }

func (d *dialect) setLiteral(c *columnType, text string) {
	c.Default = config.Data{Kind: config.TextData, Text: text}
	_, isNumber := change.ParseNumber(text)
	switch {
	case c.Kind == change.ListColumn && (text == "{}" || text == ""):
		c.Default = config.Data{Kind: config.ListData}
	case c.Kind == change.ListColumn && c.declared.Type == "set":
		c.Default = config.Data{Kind: config.ListData}
		for label := range strings.SplitSeq(text, ",") {
			c.Default.Items = append(c.Default.Items, config.Data{Kind: config.TextData, Text: label})
		}
	case c.Kind == change.JSONColumn:
		c.Default = inlineyaml.FromJSON([]byte(text))
	case c.Kind == change.FloatColumn && isNumber:
		c.Default.Kind = config.NumberData
	case d.isShort:
	case c.Kind == change.BytesColumn && d.isMySQL:
		c.Default.Text = base64.StdEncoding.EncodeToString([]byte(text))
	case c.Kind == change.ListColumn, c.Kind == change.BytesColumn, c.Kind == change.GeometryColumn:
		c.Default, c.Computed = config.Data{}, true
	}
}
