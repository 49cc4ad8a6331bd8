package e2e

import (
	"testing"

	"ecad/internal/testing/soak"
)

// A slice of make soak-cluster. The two clusters share the brokers, and so the loss of one.
func TestAClusterDeliversOnceThroughFaults(t *testing.T) {
	plans := map[*kind][]soak.Kind{
		postgres: {soak.KillAndWipe, soak.NoKafka, soak.Terminate, soak.DatabasePromote, soak.WipeAll},
		mySQL:    {soak.KillAndWipe, soak.Freeze, soak.Kill, soak.BrokerFreeze, soak.KafkaReset, soak.DatabaseReset},
	}
	startBrokers := sharedBrokers(t, soak.Members*len(plans))
	on(t, bothKinds, func(t *testing.T, k *kind) {
		brokers, err := startBrokers()
		must(t, err)
		report, err := soak.RunCluster(k.dialect, brokers, t.TempDir(), soak.Options{Seed: seed(t), Plan: soak.Shuffled(seed(t), plans[k])})
		must(t, err)
		t.Logf("%+v", report)
	})
}

// A slice of make soak-shards.
func TestShardsGiveTheActionsOfOneMachine(t *testing.T) {
	t.Parallel()
	broker, err := soak.StartOneBroker(soak.Members)
	must(t, err)
	defer broker.Close()
	plan := []soak.Kind{soak.PauseOrResume, soak.Raise, soak.Reload, soak.JoinOrLeave, soak.Backfill, soak.PauseOrResume, soak.KillAndWipe}
	report, err := soak.RunCluster(postgres.dialect, broker, t.TempDir(), soak.Options{Seed: seed(t), Plan: plan, Shards: []int{1, 4}})
	must(t, err)
	t.Logf("%+v", report)
}
