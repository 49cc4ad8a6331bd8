package kafkacursor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"ecad/internal/failover"
	"ecad/internal/kafkaclient"
)

// Check returns everything that would keep the sink from using a topic that exists. It writes nothing and fences nobody.
func (c Cursor) Check(ctx context.Context, client *kafkaclient.Client) (faults []error) {
	for _, check := range []func(context.Context, *kafkaclient.Client) error{c.CheckPolicy, c.checkReading, c.checkWriting} {
		if err := check(ctx, client); err != nil {
			faults = append(faults, err)
			if ctx.Err() != nil {
				break
			}
		}
	}
	return faults
}

// checkReading fetches by itself first, since Read fetches nothing from an empty topic and so needs no permission to.
func (c Cursor) checkReading(ctx context.Context, client *kafkaclient.Client) error {
	offsets, err := client.Offsets(ctx, c.Partition)
	if err == nil {
		_, err = client.Fetch(ctx, c.Partition, offsets.Stable, 0, func(*kafkaclient.Record) error { return nil })
	}
	if err == nil {
		_, err = c.Read(ctx, client)
	}
	return err
}

// checkWriting tries the first shard's id and the last's, which shows a right that was granted for too few shards.
func (c Cursor) checkWriting(ctx context.Context, client *kafkaclient.Client) error {
	err := client.CheckTransactions(ctx, c.TransactionalID, c.Partition)
	if err == nil && c.shards > 1 {
		err = client.CheckTransactions(ctx, c.OfShard(c.shards-1).TransactionalID, c.Partition)
	}
	return err
}

// CheckTopicOwner returns an error that holds failover.ErrOtherDatabase if any cursor in the topic is another database's,
// whatever its sink is called.
func (c Cursor) CheckTopicOwner(ctx context.Context, client *kafkaclient.Client) error {
	offsets, err := client.Offsets(ctx, c.Partition)
	if err != nil {
		return err
	}
	latest := map[string][]byte{}
	for from := offsets.Start; from < offsets.Stable; {
		fetched, err := client.Fetch(ctx, c.Partition, from, 0, func(stored *kafkaclient.Record) error {
			latest[string(stored.Key)] = append(latest[string(stored.Key)][:0], stored.Value...)
			return nil
		})
		if err != nil {
			return err
		}
		from = fetched.Next
	}
	for id, value := range latest {
		var record Record
		if json.Unmarshal(value, &record) != nil || record.Format < 1 {
			continue // no ecad wrote it
		}
		if err := c.checkHistory(ctx, &record); err != nil && !errors.Is(err, failover.ErrSuperseded) {
			return fmt.Errorf("it holds the cursor %s: %w", id, err)
		}
	}
	return nil
}
