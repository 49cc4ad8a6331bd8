package kafkaclient

import "encoding/binary"

// consumerProtocol is the one type of group that Kafka's tools describe. They decode what its members exchange, so
// ecad's own bytes travel as the user data of a subscription to no topics, and of an assignment of no partitions.
// In version 0 both have one layout: the version, an empty array, and the data after its length.
const consumerProtocol = "consumer"

func wrapUserData(data []byte) []byte {
	const versionBytes, emptyArrayBytes = 2, 4
	wrapped := binary.BigEndian.AppendUint32(make([]byte, versionBytes+emptyArrayBytes), uint32(len(data)))
	return append(wrapped, data...)
}

// unwrapUserData returns nil for anything that wrapUserData did not make.
func unwrapUserData(wrapped []byte) []byte {
	d := decoder{rest: wrapped}
	if version, topics := d.int16(), d.int32(); version != 0 || topics != 0 {
		return nil
	}
	return d.take(int(d.int32()))
}
