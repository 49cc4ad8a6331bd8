package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"gopkg.in/yaml.v3"
)

// document is one parsed file, with its lines for what the parser does not keep.
type document struct {
	file string
	// beside is the file from whose folder ${file:PATH} starts: this one, unless it is remembered text.
	beside string
	lines  []string
	// columns has the byte offset of each character, for the lines in which those differ, by index in lines.
	columns map[int][]int
	root    *yaml.Node
}

var (
	yamlLine      = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)'`)
	// bareOptional finds ?. outside quotes.
	bareOptional = regexp.MustCompile(`^([^"']|"[^"]*"|'[^']*')*\?\.`)
	// oddSeparator finds what pasting from a web page puts after a key or a dash.
	oddSeparator = regexp.MustCompile(`^([ -]*(?:[\w.-]+:|-))[\x{a0}\x{202f}\x{3000}]`)
	newlines     = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

func parseDocument(file string, content []byte, aliases *aliasBudget) (*document, Errors) {
	var mistakes Errors
	text := Text(content)
	doc := &document{file: file, beside: file, lines: strings.Split(text, "\n"), columns: map[int][]int{}}
	for i, line := range doc.lines {
		if utf8.RuneCountInString(line) < len(line) {
			for offset := range line {
				doc.columns[i] = append(doc.columns[i], offset)
			}
		}
		indent := line[:len(line)-len(strings.TrimLeft(line, " \u00a0\u200b"))]
		if !utf8.ValidString(line) {
			mistakes.Add(Place{file, i + 1, 1}, "this line is not UTF-8; save the file as UTF-8")
		} else if strings.Trim(indent, " ") != "" {
			mistakes.Add(Place{file, i + 1, 1}, "this line is indented with non-breaking spaces; use plain ones")
		} else if head := oddSeparator.FindStringSubmatch(line); head != nil {
			mistakes.Add(Place{file, i + 1, utf8.RuneCountInString(head[1]) + 1}, "this is a non-breaking space, which YAML takes for a letter; use a plain one")
		} else if strings.HasPrefix(line, "```") {
			mistakes.Add(Place{file, i + 1, 1}, "this line is a Markdown code fence; remove it")
		}
	}
	if mistakes != nil {
		return nil, mistakes
	}
	parser := yaml.NewDecoder(strings.NewReader(text))
	for {
		var node yaml.Node
		if err := parser.Decode(&node); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, Errors{doc.syntaxError(err)}
		}
		if len(node.Content) == 0 || isAbsent(node.Content[0]) {
			continue
		}
		if doc.root != nil {
			mistakes.Add(doc.place(&node), "a second YAML document begins here; remove the --- and merge the two")
			return nil, mistakes
		}
		doc.root = node.Content[0]
	}
	if doc.root == nil {
		mistakes.Add(Place{file, 1, 1}, "the file is empty")
		return nil, mistakes
	}
	return doc, aliases.charge(doc)
}

// Text returns a file's contents as UTF-8, with \n for each line end.
func Text(content []byte) string { return newlines.Replace(string(toUTF8(content))) }

// toUTF8 undoes what Windows editors and shells do: a byte order mark, or UTF-16 with or without one.
func toUTF8(content []byte) []byte {
	if len(content) >= 2 {
		little := bytes.HasPrefix(content, []byte{0xff, 0xfe}) || content[0] != 0 && content[1] == 0
		big := bytes.HasPrefix(content, []byte{0xfe, 0xff}) || content[0] == 0 && content[1] != 0
		if little || big {
			if decoded, err := unicode.UTF16(unicode.Endianness(little), unicode.UseBOM).NewDecoder().Bytes(content); err == nil {
				return decoded
			}
		}
	}
	return bytes.TrimPrefix(content, []byte("\ufeff"))
}

func (d *document) syntaxError(err error) Error {
	at, message := Place{d.file, 1, 1}, err.Error()
	if match := yamlLine.FindStringSubmatch(message); match != nil {
		message = message[len(match[0]):]
		if line, err := strconv.Atoi(match[1]); err == nil {
			at.Line = line
		}
	}
	// The parser often names the line before the mistake.
	for line := at.Line; line <= min(at.Line+1, len(d.lines)); line++ {
		if strings.HasPrefix(strings.TrimLeft(d.lines[line-1], " "), "\t") {
			return Error{Place{d.file, line, 1}, "not valid YAML: this line is indented with a tab; use spaces"}
		}
	}
	if match := unknownAnchor.FindStringSubmatch(message); match != nil {
		alias := regexp.MustCompile(`\*` + regexp.QuoteMeta(match[1]) + `([^\w-]|$)`)
		at.Line = max(1, 1+slices.IndexFunc(d.lines, alias.MatchString)) // the parser gives no line
		return Error{at, "not valid YAML: a value that begins with * names no anchor above it in this file; correct the name, or if it is text, quote it"}
	}
	if strings.Contains(message, "did not find expected alphabetic or numeric character") { // in the name of an alias or an anchor
		return Error{at, `not valid YAML: a value or a key that begins with * or & must be in quotes, as in "*.*"`}
	}
	if strings.Contains(message, "did not find expected ','") {
		for line := at.Line; line <= min(at.Line+1, len(d.lines)); line++ {
			if bareOptional.MatchString(d.lines[line-1]) {
				return Error{Place{d.file, line, 1}, `not valid YAML: inside {…} or […], an expression with ?. must be in quotes, as in {code: "new?.code"}`}
			}
		}
	}
	return Error{at, "not valid YAML: " + message +
		"; check the indentation here and just below, and quote any value that holds ${…}, brackets, a comma or ': '"}
}

func (d *document) place(node *yaml.Node) Place { return Place{d.file, node.Line, node.Column} }

// textAt returns the rest of the line on which the node begins.
func (d *document) textAt(node *yaml.Node) string {
	if node.Line < 1 || node.Line > len(d.lines) {
		return ""
	}
	line, at := d.lines[node.Line-1], max(node.Column-1, 0)
	switch columns := d.columns[node.Line-1]; {
	case columns == nil:
		return line[min(at, len(line)):]
	case at < len(columns):
		return line[columns[at]:]
	}
	return ""
}

// hasTag also finds the lone "!", which the parser drops without a trace.
func (d *document) hasTag(node *yaml.Node) bool {
	text := d.textAt(node)
	if node.Anchor != "" {
		text = strings.TrimLeft(strings.TrimPrefix(text, "&"+node.Anchor), " ")
	}
	return node.Style&yaml.TaggedStyle != 0 || strings.HasPrefix(text, "!")
}

// isAbsent is true of the value of a key that has none.
func isAbsent(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Tag == "!!null" && node.Value == ""
}
