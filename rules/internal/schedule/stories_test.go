package schedule_test

import (
	"testing"

	"ecad/internal/sandbox/story"
)

func TestStories(t *testing.T) { story.CheckFile(t, "testdata/schedules.txt") }
