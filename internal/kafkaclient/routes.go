package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/findcoordinator"

	"ecad/internal/ctxmutex"
)

// routeMaxAge bounds how long a reader stays with a former leader that is cut off from its cluster. Such a broker goes on
// answering, with no error and no news.
const routeMaxAge = 5 * time.Second

// routeKey names a topic's leaders, or the coordinator of a transactional id or a group. The zero value names the controller.
type routeKey struct{ topic, transactionalID, group string }

// destination is the broker that a request must go to, by its role.
type destination struct {
	routeKey
	partition int32
	// verifiedBy is a transactional id. The leader asks its coordinator before it writes (KIP-890), and waits if that is frozen.
	verifiedBy string
}

var controller destination

func leaderOf(p Partition) destination {
	return destination{routeKey: routeKey{topic: p.Topic}, partition: p.Index}
}

func coordinatorOf(transactionalID string) destination {
	return destination{routeKey: routeKey{transactionalID: transactionalID}}
}

// route is the answer to one lookup. A coordinator or the controller is its only leader.
type route struct {
	Description
	readAt   time.Time
	suspect  atomic.Pointer[Address] // set once the route is in doubt: the next lookup avoids this broker
	renewing atomic.Bool             // in the background
}

func (r *route) doubt(suspect Address) { r.suspect.Store(&suspect) }

func (r *route) broker(to destination) (Address, error) {
	if int(to.partition) >= len(r.Leaders) || r.Leaders[to.partition] == "" {
		return "", fmt.Errorf("partition %d: %w", to.partition, kafkago.LeaderNotAvailable)
	}
	return r.Leaders[to.partition], nil
}

type cachedRoute struct {
	current atomic.Pointer[route]
	lookup  ctxmutex.Mutex // so that requests which fail together share one
}

func (c *Client) cached(key routeKey) *cachedRoute {
	c.routesMu.Lock()
	defer c.routesMu.Unlock()
	if c.routes[key] == nil {
		c.routes[key] = &cachedRoute{lookup: ctxmutex.New()}
	}
	return c.routes[key]
}

// route waits for the cluster only if there is no route yet, or it is in doubt.
func (c *Client) route(ctx context.Context, key routeKey) (*route, error) {
	known := c.cached(key).current.Load()
	if known == nil {
		return c.renew(ctx, key, nil, "")
	}
	if suspect := known.suspect.Load(); suspect != nil {
		return c.renew(ctx, key, known, *suspect)
	}
	if time.Since(known.readAt) > routeMaxAge && known.renewing.CompareAndSwap(false, true) {
		go func() {
			if _, err := c.renew(c.lifetime, key, known, known.Source); err != nil {
				known.doubt("")
			}
		}()
	}
	return known, nil
}

// freshRoute looks a route up, whatever is cached.
func (c *Client) freshRoute(ctx context.Context, key routeKey) (*route, error) {
	if known := c.cached(key).current.Load(); known != nil && known.suspect.Load() == nil {
		known.doubt(known.Leaders[0])
	}
	return c.route(ctx, key)
}

// renew returns a route that is newer than old, if possible from a broker other than the suspect.
func (c *Client) renew(ctx context.Context, key routeKey, old *route, suspect Address) (*route, error) {
	cached := c.cached(key)
	if err := cached.lookup.Lock(ctx); err != nil {
		return nil, err
	}
	defer cached.lookup.Unlock()
	var earlier Description
	if known := cached.current.Load(); known != nil {
		if known != old {
			return known, nil
		}
		earlier = known.Description
	}
	found, err := c.lookUp(ctx, key, earlier, suspect)
	if errors.Is(err, ErrNoTopic) {
		c.routesMu.Lock()
		delete(c.routes, key) // expressions may name any number of missing topics
		c.routesMu.Unlock()
	}
	if err != nil {
		return nil, err
	}
	fresh := &route{Description: found, readAt: time.Now()}
	cached.current.Store(fresh)
	return fresh, nil
}

func (c *Client) lookUp(ctx context.Context, key routeKey, earlier Description, suspect Address) (Description, error) {
	if key.transactionalID != "" || key.group != "" {
		return c.findCoordinator(ctx, key, suspect)
	}
	found, err := c.Describe(ctx, key.topic, earlier, suspect)
	if errors.Is(err, kafkago.UnknownTopicOrPartition) {
		return c.askAllFor(ctx, key.topic)
	}
	if key.topic == "" {
		found.Leaders = []Address{found.Controller}
	}
	return found, err
}

func (c *Client) findCoordinator(ctx context.Context, key routeKey, suspect Address) (Description, error) {
	const group, transaction = 0, 1
	request := &findcoordinator.Request{Key: key.transactionalID, KeyType: transaction}
	if key.group != "" {
		request = &findcoordinator.Request{Key: key.group, KeyType: group}
	}
	reply, source, err := askAny[*findcoordinator.Response](ctx, c, c.suspectLast(suspect), request)
	if err != nil {
		return Description{}, err
	}
	coordinator := Address(net.JoinHostPort(reply.Host, strconv.Itoa(int(reply.Port))))
	return Description{Source: source, Leaders: []Address{coordinator}}, codeError(reply.ErrorCode, "")
}

// askAllFor asks every broker for a topic that one does not know, since that one may be starting or cut off.
func (c *Client) askAllFor(ctx context.Context, topic string) (Description, error) {
	c.brokersMu.Lock()
	brokers := c.brokers
	c.brokersMu.Unlock()
	type opinion struct {
		found Description
		err   error
	}
	opinions := make(chan opinion, len(brokers))
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, broker := range brokers {
		asking.Go(func() {
			found, err := c.describeBy(ctx, []Address{broker}, topic)
			opinions <- opinion{found, err}
		})
	}
	var enough <-chan time.Time // nil until most brokers have denied the topic
	denials, cause := 0, error(kafkago.BrokerNotAvailable)
	for range brokers {
		select {
		case <-enough:
			return Description{}, ErrNoTopic
		case got := <-opinions:
			switch {
			case errors.Is(got.err, kafkago.UnknownTopicOrPartition):
				denials++
			case got.found.Source != "":
				return got.found, got.err
			default:
				cause = got.err
			}
		}
		if enough == nil && denials > len(brokers)/2 {
			enough = time.After(headStart)
		}
	}
	if enough != nil {
		return Description{}, ErrNoTopic
	}
	return Description{}, fmt.Errorf("one broker does not know it, and too few answer to be sure: %w", cause)
}
