package config

import (
	"testing"
	"time"

	"ecad/internal/shard"
)

func TestShardsDivideAWebhooksLimits(t *testing.T) {
	for limit, want := range map[int]int{0: 0, 1: 4, 4: 4, 10: 10} {
		sum := 0
		for index := range 4 {
			own := Webhook{MaxInFlight: limit, Rate: Rate(time.Second)}.ShareOf(shard.ID{Index: index, Count: 4})
			if sum += own.MaxInFlight; own.Rate != Rate(4*time.Second) {
				t.Errorf("a shard sends every %s", time.Duration(own.Rate))
			}
		}
		if sum != want {
			t.Errorf("max_in_flight: %d gives the shards %d in all, want %d", limit, sum, want)
		}
	}
}
