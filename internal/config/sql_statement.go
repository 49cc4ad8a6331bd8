package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The first words of the statements that leave a transaction open and the session as it was.
var (
	postgresVerbs = strings.Fields("insert update delete merge with select call do notify refresh truncate")
	mysqlVerbs    = strings.Fields("insert update delete replace with select call do")
)

// firstWord passes over comments, but not over those that MySQL runs.
var firstWord = regexp.MustCompile(`(?s)^(?:[\s(]|(?:--|#)[^\n]*\n|/\*(?:[^!M]|M[^!]).*?\*/)*(\w*)`)

func checkStatement(statement string, url DatabaseURL) error {
	verbs := mysqlVerbs
	if url.IsStandIn() {
		verbs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(mysqlVerbs, postgresVerbs))))
	} else if url.IsPostgres() {
		verbs = postgresVerbs
	}
	if strings.ContainsRune(statement, 0) {
		return errors.New("sql holds a zero byte; remove it")
	}
	if verb := firstWord.FindStringSubmatch(statement)[1]; !slices.Contains(verbs, strings.ToLower(verb)) {
		return fmt.Errorf("sql runs inside a transaction of ecad's, so it must be one statement that begins with one of: %s", strings.Join(verbs, ", "))
	}
	return nil
}
