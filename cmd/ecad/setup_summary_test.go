package main

import (
	"fmt"
	"strings"
)

func Example_setupOfManyTables() {
	statements := []string{"CREATE PUBLICATION p"}
	for i := range 2000 {
		statements = append(statements, fmt.Sprintf("ALTER TABLE t%d REPLICA IDENTITY FULL", i), fmt.Sprintf("ALTER PUBLICATION p ADD TABLE t%d", i))
	}
	printStatements(summarize(append(statements, "COMMENT ON PUBLICATION p IS '"+strings.Repeat("x", 200<<10)+"'")))
	// Output:
	// CREATE PUBLICATION p;
	// ALTER TABLE t0 REPLICA IDENTITY FULL;
	// ALTER PUBLICATION p ADD TABLE t0;
	// ALTER TABLE t1 REPLICA IDENTITY FULL;
	// ALTER PUBLICATION p ADD TABLE t1;
	// ALTER TABLE t2 REPLICA IDENTITY FULL;
	// ALTER PUBLICATION p ADD TABLE t2;
	// -- COMMENT ON PUBLICATION p IS 'xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx… (200 KiB)
	// -- … and 1,997 more of ALTER TABLE
	// -- … and 1,997 more of ALTER PUBLICATION
}
