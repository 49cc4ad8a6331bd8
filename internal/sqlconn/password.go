package sqlconn

import "sync"

// PasswordFollower is an address, or a source or a sink that has one.
type PasswordFollower interface {
	// FollowPassword has each later connection log in with what current returns, or if that has none, as the last did.
	// Open connections stay as they are.
	FollowPassword(current func() (password string, found bool))
}

// login holds an address's password, which may be rotated.
type login struct {
	mutex    sync.Mutex
	password string
	current  func() (string, bool)
}

// FollowPassword implements PasswordFollower.
func (l *login) FollowPassword(current func() (string, bool)) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.current = current
}

// Password returns the one for the next connection.
func (l *login) Password() string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.current != nil {
		if password, found := l.current(); found {
			l.password = password
		}
	}
	return l.password
}
