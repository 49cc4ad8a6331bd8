package group

import (
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/internal/config"
	"ecad/internal/kafkaclient"
	"ecad/internal/remedy"
	"ecad/internal/testing/testserver"
)

const password = "hunter2-hunter2"

func TestOnApacheKafka(t *testing.T) {
	t.Parallel()
	kafka, err := testserver.StartApacheKafka(testserver.ApacheKafkaOptions{Users: map[string]string{"ecad": password}})
	must(t, err)
	t.Cleanup(kafka.Close)
	// They mostly wait for sessions to expire, so they all run at once, which t.Parallel would limit to the cores.
	var all sync.WaitGroup
	run := func(name string, scenario func(*testing.T, *cluster)) {
		all.Go(func() {
			t.Run(name, func(t *testing.T) { scenario(t, newCluster(t, kafka.Brokers(), new(net.Dialer).DialContext)) })
		})
	}
	for _, scenario := range scenarios {
		if !scenario.outlastsSession || !testing.Short() {
			run(scenario.name, scenario.run)
		}
	}
	run("Kafka's tools can decode the members", testDescription)
	run("missing ACL", func(t *testing.T, c *cluster) {
		c.connection = config.KafkaConnection{
			Brokers: kafka.Listener(testserver.SASL), SASL: &config.SASL{Mechanism: "plain", Username: "ecad", Password: password},
		}
		m := c.start("a", 2)
		await(t, "Run's end", func() bool { return isClosed(m.ended) })
		if !kafkaclient.NeedsPerson(m.err) || remedy.Of(m.err) != "grant ecad's Kafka user Read on the group "+c.name || m.Cause() != m.err.Error() {
			t.Errorf("Run returned %v, and the cause is %q", m.err, m.Cause())
		}
		if _, err := m.options.Client.DeleteGroup(t.Context(), c.name); !kafkaclient.NeedsPerson(err) || !strings.Contains(remedy.Of(err), "Delete") {
			t.Errorf("DeleteGroup returned %v", err)
		}
	})
	all.Wait()
}

func testDescription(t *testing.T, c *cluster) {
	a := c.start("a", 2)
	c.awaitBalance(a)
	admin, err := kgo.NewClient(kgo.SeedBrokers(c.connection.Brokers...))
	must(t, err)
	defer admin.Close()
	reply, err := (&kmsg.DescribeGroupsRequest{Groups: []string{c.name}}).RequestWith(t.Context(), admin)
	must(t, err)
	described := reply.Groups[0]
	if described.ProtocolType != "consumer" || described.Protocol != "ecad-v1-2-shards" || len(described.Members) != 1 {
		t.Fatalf("the group is %+v", described)
	}
	var subscription kmsg.ConsumerMemberMetadata
	var assigned kmsg.ConsumerMemberAssignment
	must(t, subscription.ReadFrom(described.Members[0].ProtocolMetadata))
	must(t, assigned.ReadFrom(described.Members[0].MemberAssignment))
	if string(subscription.UserData) != `{"version":1,"member":"a"}` || string(assigned.UserData) != `{"version":1,"lead":[0,1]}` {
		t.Errorf("the report is %s, and the assignment %s", subscription.UserData, assigned.UserData)
	}
}
