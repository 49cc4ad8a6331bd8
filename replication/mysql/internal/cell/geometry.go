package cell

import (
	"encoding/hex"

	"ecad/replication/internal/wkb"
)

// appendGeometry reads an SRID and then WKB, longitude first. What GeoJSON cannot hold is given in hexadecimal.
func appendGeometry(dst, raw []byte) []byte {
	const sridSize = 4
	if converted, ok := wkb.AppendGeoJSON(dst, raw[min(sridSize, len(raw)):]); ok {
		return converted
	}
	return hex.AppendEncode(append(dst, "0x"...), raw)
}
