package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// DamageRemedy is what a person can do about any Damage.
const DamageRemedy = "check the disk, then remove data_dir and put a backup in its place;" +
	"\n  or go on without it: ecad run --accept-gap store sets the damaged store aside and begins an empty one," +
	" without its rule state, queued actions and dead letters; first add to redact any column that was withheld since a migration"

// Damage is the error of a store that no longer holds what was written to it.
type Damage struct{ Cause string }

func (d *Damage) Error() string { return d.Cause + "\n  fix: " + DamageRemedy }

func damaged(format string, args ...any) *Damage {
	// Pebble's errors go on with stacks and hints for its developers.
	cause, _, _ := strings.Cut(fmt.Sprintf(format, args...), "\n")
	return &Damage{"data_dir is damaged: " + cause}
}

// isDamage reports whether an error of Pebble's at work shows a file to be wrong, short, missing or unreadable.
func isDamage(err error) bool {
	return pebble.IsCorruptionError(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EIO)
}

// explain turns an error from reading a table into Damage, if isDamage says that it is.
func explain(err error) error {
	if err != nil && isDamage(err) {
		return damaged("reading a table of the store: %v", err)
	}
	return err
}

// blame takes any failure to read a file or folder for Damage, unless the system refused, as for lack of a permission.
func blame(path string, err error) error {
	_, isKnown := errors.AsType[*Damage](err)
	_, refused := errors.AsType[syscall.Errno](err)
	if err == nil || isKnown || refused && !isDamage(err) {
		return err
	}
	return damaged("%s: %v", path, err)
}

// asidePrefix begins the name of a damaged store's folder.
const asidePrefix = pebbleFolder + ".damaged-"

// setAside keeps a damaged store for whoever wants to salvage it, and returns its new path.
func setAside(path string) (string, error) {
	aside := strings.TrimSuffix(path, pebbleFolder) + asidePrefix + time.Now().UTC().Format("20060102T150405.000Z")
	if err := os.Rename(path, aside); err != nil {
		return "", fmt.Errorf("setting the damaged store aside: %w; move the files out of %s yourself, and try again", err, path)
	}
	return aside, os.Mkdir(path, 0o700)
}
