package lookup_test

import (
	"testing"

	"ecad/internal/testing/story"
)

func TestLookupsForEvents(t *testing.T) { story.CheckFile(t, "testdata/events.txt") }
