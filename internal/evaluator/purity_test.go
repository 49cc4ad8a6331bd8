package evaluator

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"testing"
)

// The order of steps is tested by the simulator, by ecad test's suites and by e2e. All of them rely on this.
func TestItHasNoLockGoroutineOrClock(t *testing.T) {
	files, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	forbidden := regexp.MustCompile(`^(sync|atomic|context)\.|^time\.(Now|Since|Until|Sleep|After|New|Tick)`)
	for _, name := range files {
		set := token.NewFileSet()
		file, err := parser.ParseFile(set, name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			_, starts := node.(*ast.GoStmt)
			use, isUse := node.(*ast.SelectorExpr)
			if starts || isUse && forbidden.MatchString(types.ExprString(use)) {
				t.Errorf("%s: this belongs in package loop", set.Position(node.Pos()))
			}
		}
	}
}
