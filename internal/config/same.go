package config

import "reflect"

// Same reports whether two parts of configs are equal, ignoring where in their files they are.
func Same[T any](a, b T) bool { return same(reflect.ValueOf(a), reflect.ValueOf(b)) }

func same(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Pointer:
		return a.IsNil() == b.IsNil() && (a.IsNil() || same(a.Elem(), b.Elem()))
	case reflect.Func, reflect.Map:
		return a.IsNil() && b.IsNil()
	case reflect.Slice:
		equal := a.Len() == b.Len()
		for i := 0; equal && i < a.Len(); i++ {
			equal = same(a.Index(i), b.Index(i))
		}
		return equal
	case reflect.Struct:
		equal := true
		for i := 0; equal && i < a.NumField() && a.Type() != reflect.TypeFor[Place](); i++ {
			equal = same(a.Field(i), b.Field(i))
		}
		return equal
	}
	return a.Equal(b)
}

// SameAs is Same for whole configs.
func (c *Config) SameAs(other *Config) bool {
	a, b := *c, *other
	a.origin, b.origin = origin{}, origin{}
	return Same(a, b)
}

// ReadsFiles reports whether the sink loads certificates, which may have been renewed under the same name.
func (s Sink) ReadsFiles() bool {
	if kafka := s.Kafka; kafka != nil {
		return kafka.TLS.readsFiles() || kafka.Registry != nil && kafka.Registry.TLS.readsFiles() ||
			kafka.SASL != nil && kafka.SASL.OAuth2 != nil && kafka.SASL.OAuth2.TLS.readsFiles()
	}
	hook := s.Webhook
	return hook != nil && (hook.TLS.readsFiles() || hook.OAuth2 != nil && hook.OAuth2.TLS.readsFiles())
}

func (t *TLS) readsFiles() bool { return t != nil && t.CAFile+t.CertFile != "" }
