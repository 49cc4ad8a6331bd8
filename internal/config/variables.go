package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

// Environment looks up ${NAME}. For ${file:PATH} it is asked for "file:PATH" first, so that a test can do without the file.
type Environment func(name string) (value string, set bool)

const (
	filePrefix = "file:"
	// maxSecretFile keeps a wrong path, such as a device's or a log's, from being read into memory.
	maxSecretFile = 1 << 20
)

// variable finds $${, ${NAME}, ${NAME:-default}, ${file:PATH} and a stray ${. Its groups are the name, the default with
// its :-, and the path, which may hold variables. ${file:-x} is the variable named file.
var variable = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}|\$\{file:((?:\$\{[^{}]*\}|[^{}])+)\}|\$\{`)

// expander replaces the variables in the values of one file.
type expander struct {
	environment Environment
	// beside is the file from whose folder relative paths start.
	beside string
	// escape, if set, gets each value that an @ follows, with the text before it.
	escape func(before, value string) string
	// isSecret keeps a message from suggesting a default, which would put the secret in the file.
	isSecret bool

	mistakes []string
	// missing is how many of the mistakes are of a variable or a file that is not there. Each has become standInValue.
	missing int
	// fromFiles has the contents that were read.
	fromFiles []string
}

// expand replaces ${NAME}, ${NAME:-default} and ${file:PATH}; $${ is a plain ${.
func (x *expander) expand(text string) string {
	var out strings.Builder
	done := 0
	for _, match := range variable.FindAllStringSubmatchIndex(text, -1) {
		out.WriteString(text[done:match[0]])
		done = match[1]
		var value string
		switch {
		case match[4] >= 0:
			value = text[match[4]+len(":-") : match[5]]
			if given, set := x.environment(text[match[2]:match[3]]); set && given != "" {
				value = given
			}
		case match[2] >= 0:
			value = x.lookUp(text[match[2]:match[3]])
		case match[6] >= 0:
			value = x.read(text[match[6]:match[7]])
		default:
			if text[match[0]:done] == "${" {
				x.mistakes = append(x.mistakes, "a variable is written ${NAME}, ${NAME:-default} or ${file:PATH}; for a plain ${, write $${")
			}
			out.WriteString("${")
			continue
		}
		if x.escape != nil && strings.Contains(text[done:], "@") {
			value = x.escape(out.String(), value)
		}
		out.WriteString(value)
	}
	return out.String() + text[done:]
}

func (x *expander) miss(format string, args ...any) string {
	x.mistakes = append(x.mistakes, fmt.Sprintf(format, args...))
	x.missing++
	return standInValue
}

func (x *expander) lookUp(name string) string {
	value, set := x.environment(name)
	switch {
	case set:
		return value
	case x.isSecret:
		return x.miss("the environment variable %s is not set; export it where ecad runs", name)
	}
	return x.miss("the environment variable %s is not set; set it, or write ${%[1]s:-default}", name)
}

func (x *expander) read(written string) string {
	if value, set := x.environment(filePrefix + written); set {
		return value
	}
	inPath := expander{environment: x.environment, beside: x.beside}
	path := string(resolvePath(x.beside, strings.TrimSpace(inPath.expand(written))))
	if inPath.mistakes != nil {
		x.mistakes, x.missing = append(x.mistakes, inPath.mistakes...), x.missing+inPath.missing
		return standInValue
	}
	value, err := readSecret(path)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return x.miss("the file %s cannot be read: %v; correct the path, which starts from this file's folder, or let ecad's user read it", path, cause.Err)
	} else if err != nil {
		x.mistakes = append(x.mistakes, err.Error())
	}
	x.fromFiles = append(x.fromFiles, value)
	return value
}

// readSecret returns a file's text, less its last line end.
func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSecretFile+1))
	if err != nil {
		return "", err
	}
	if len(content) > maxSecretFile {
		return "", fmt.Errorf("the file %s has over 1 MiB; name one that holds just the value", path)
	}
	return strings.TrimSuffix(strings.TrimSuffix(string(toUTF8(content)), "\n"), "\r"), nil
}
