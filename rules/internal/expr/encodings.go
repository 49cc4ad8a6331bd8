package expr

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"unicode/utf8"

	"ecad/change"
)

// bytesOf returns the content of bytes, and the text of any other value.
func (f *Frame) bytesOf(v change.Value) []byte {
	f.spent.effort += v.Size(maxValueBytes) / scannedPerUnit
	if v.Kind() == change.BytesKind {
		return []byte(v.Text())
	}
	return v.AppendText(nil)
}

// unitsPerHash is the effort of a hash of nothing.
const unitsPerHash = 16

func sha256Hex(f *Frame, args []change.Value) (change.Value, error) {
	f.spent.effort += unitsPerHash
	sum := sha256.Sum256(f.bytesOf(args[0]))
	return change.TextValue(hex.EncodeToString(sum[:])), f.reserve(2*sha256.Size, 1)
}

func hmacHex(f *Frame, args []change.Value) (change.Value, error) {
	f.spent.effort += 4 * unitsPerHash
	mac := hmac.New(sha256.New, f.bytesOf(args[0]))
	mac.Write(f.bytesOf(args[1]))
	return change.TextValue(hex.EncodeToString(mac.Sum(nil))), f.reserve(2*sha256.Size, 1)
}

func toBase64(f *Frame, args []change.Value) (change.Value, error) {
	if err := f.reserve(base64.StdEncoding.EncodedLen(args[0].Size(maxBuiltBytes)), 1); err != nil {
		return change.Value{}, err
	}
	return change.TextValue(base64.StdEncoding.EncodeToString(f.bytesOf(args[0]))), nil
}

// fromBase64 gives bytes where the result is not UTF-8, since text would lose them in JSON.
func fromBase64(f *Frame, args []change.Value) (change.Value, error) {
	if err := f.reserve(len(args[0].Text()), 1); err != nil {
		return change.Value{}, err
	}
	decoded, err := base64.StdEncoding.AppendDecode(nil, f.bytesOf(args[0]))
	switch {
	case err != nil:
		return change.Value{}, fmt.Errorf("the text is not base64 with padding: %w", err)
	case utf8.Valid(decoded):
		return change.TextValue(string(decoded)), nil
	}
	return change.BytesValue(decoded), nil
}

func toJSON(f *Frame, args []change.Value) (change.Value, error) {
	size := args[0].Size(maxBuiltBytes)
	if err := f.reserve(size, 1); err != nil {
		return change.Value{}, err
	}
	text := args[0].AppendJSON(nil)
	f.spent.effort += len(text) / scannedPerUnit
	return change.TextValue(string(text)), f.reserve(max(0, len(text)-size), 1) // escapes and a row's names
}

func fromJSON(f *Frame, args []change.Value) (change.Value, error) {
	if err := f.reserve(len(args[0].Text()), 1); err != nil {
		return change.Value{}, err
	}
	return change.ParseJSON(f.bytesOf(args[0]))
}
