package soak

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"ecad/internal/testing/testserver"
)

const brokerCount = 3

// Brokers is a cluster of three Apache Kafka brokers, with three replicas of each partition and min.insync.replicas at 2.
// Runs side by side share one, and each meets the outages that the others cause.
type Brokers struct {
	kafka *testserver.ApacheKafka
	// outage is held from a fault's start until the cluster has recovered from it.
	outage sync.Mutex
	// unrecovered says why the cluster did not recover from an outage.
	unrecovered error
	routesTaken atomic.Int32
}

// StartBrokers starts one, with so many routes for members that are to be cut off from it.
func StartBrokers(routes int) (*Brokers, error) { return startBrokers(brokerCount, routes) }

// StartOneBroker is StartBrokers for a plan in which no fault strikes a broker.
func StartOneBroker(routes int) (*Brokers, error) { return startBrokers(1, routes) }

func startBrokers(count, routes int) (*Brokers, error) {
	kafka, err := testserver.StartApacheKafka(testserver.ApacheKafkaOptions{
		Brokers: count, Routes: routes,
		Settings: []string{"transaction.state.log.num.partitions=6", "log.cleaner.backoff.ms=2000"},
	})
	if err != nil {
		return nil, err
	}
	if err := kafka.WakeCoordinators(); err != nil {
		kafka.Close()
		return nil, err
	}
	return &Brokers{kafka: kafka}, nil
}

// Close lets the last outage end, and stops the brokers.
func (b *Brokers) Close() {
	b.outage.Lock()
	defer b.outage.Unlock()
	b.kafka.Close()
}

func (b *Brokers) takeRoute() testserver.Proxies { return b.kafka.Route(int(b.routesTaken.Add(1)) - 1) }

func (b *Brokers) whenHealthy(work func() error) error {
	b.outage.Lock()
	defer b.outage.Unlock()
	if b.unrecovered != nil {
		return b.unrecovered
	}
	return work()
}

func (r *rig) killBroker() error {
	return r.brokers.takeAway(r.random, 1, r.brokers.kafka.Kill, r.brokers.kafka.Restart)
}

func (r *rig) freezeBroker() error {
	return r.brokers.takeAway(r.random, 1, r.brokers.kafka.Freeze, r.brokers.kafka.Thaw)
}

func (r *rig) restartBroker() error {
	return r.brokers.takeAway(r.random, 1, r.brokers.kafka.Stop, r.brokers.kafka.Restart)
}

// killMajority leaves one broker or none, so that nothing can be acknowledged.
func (r *rig) killMajority() error {
	return r.brokers.takeAway(r.random, 2+r.random.IntN(2), r.brokers.kafka.Kill, r.brokers.kafka.Restart)
}

// takeAway returns while the brokers are away, so that other faults come meanwhile. The longer absences outlast a
// broker's session, and its partitions get other leaders.
func (b *Brokers) takeAway(random *rand.Rand, count int, leave, comeBack func(broker int) error) error {
	const maxAbsence = 8 * time.Second
	brokers, absence := random.Perm(brokerCount)[:count], time.Duration(random.Int64N(int64(maxAbsence)))
	each := func(do func(broker int) error) (err error) {
		for _, broker := range brokers {
			err = errors.Join(err, do(broker))
		}
		return err
	}
	b.outage.Lock()
	if err := errors.Join(b.unrecovered, each(leave)); err != nil {
		b.unrecovered = err
		b.outage.Unlock()
		return err
	}
	time.AfterFunc(absence, func() {
		defer b.outage.Unlock()
		b.unrecovered = errors.Join(each(comeBack), b.kafka.AwaitHealthy())
	})
	return nil
}
