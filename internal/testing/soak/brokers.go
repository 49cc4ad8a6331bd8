package soak

import (
	"errors"
	"sync"
	"time"

	"ecad/internal/testing/testserver"
)

const brokerCount = 3

// Cluster is three brokers of Apache Kafka, with three replicas of each partition and min.insync.replicas at 2.
// Runs side by side share one, and each meets the outages that the others cause.
type Cluster struct {
	kafka *testserver.ApacheKafka
	// outage is held from a fault's start until the cluster has recovered from it.
	outage sync.Mutex
	// unrecovered says why the cluster did not recover from an outage.
	unrecovered error
}

// StartCluster starts one.
func StartCluster() (*Cluster, error) {
	kafka, err := testserver.StartApacheKafka(testserver.ApacheKafkaOptions{Brokers: brokerCount})
	return &Cluster{kafka: kafka}, err
}

// Close lets the last outage end, and stops the brokers.
func (c *Cluster) Close() {
	c.outage.Lock()
	defer c.outage.Unlock()
	c.kafka.Close()
}

func (c *Cluster) whenHealthy(work func() error) error {
	c.outage.Lock()
	defer c.outage.Unlock()
	if c.unrecovered != nil {
		return c.unrecovered
	}
	return work()
}

func (r *rig) killBroker() error {
	return r.takeBrokersAway(1, r.cluster.kafka.Kill, r.cluster.kafka.Restart)
}

func (r *rig) freezeBroker() error {
	return r.takeBrokersAway(1, r.cluster.kafka.Freeze, r.cluster.kafka.Thaw)
}

func (r *rig) restartBroker() error {
	return r.takeBrokersAway(1, r.cluster.kafka.Stop, r.cluster.kafka.Restart)
}

// killMajority leaves one broker or none, so that nothing can be acknowledged.
func (r *rig) killMajority() error {
	return r.takeBrokersAway(2+r.random.IntN(2), r.cluster.kafka.Kill, r.cluster.kafka.Restart)
}

// takeBrokersAway returns while they are away, so that other faults come meanwhile. The longer absences outlast a
// broker's session, and its partitions get other leaders.
func (r *rig) takeBrokersAway(count int, leave, comeBack func(broker int) error) error {
	const maxAbsence = 8 * time.Second
	brokers, absence := r.random.Perm(brokerCount)[:count], time.Duration(r.random.Int64N(int64(maxAbsence)))
	each := func(do func(broker int) error) (err error) {
		for _, broker := range brokers {
			err = errors.Join(err, do(broker))
		}
		return err
	}
	c := r.cluster
	c.outage.Lock()
	if err := errors.Join(c.unrecovered, each(leave)); err != nil {
		c.unrecovered = err
		c.outage.Unlock()
		return err
	}
	time.AfterFunc(absence, func() {
		defer c.outage.Unlock()
		c.unrecovered = errors.Join(each(comeBack), c.kafka.AwaitHealthy())
	})
	return nil
}
