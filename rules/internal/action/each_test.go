package action_test

import (
	"testing"

	"ecad/internal/testing/story"
)

func TestWhenAndForEach(t *testing.T) { story.CheckFile(t, "testdata/each.txt") }
