package main

import (
	"net/url"
	"os"
	"regexp"
)

func testInit(s *site) {
	const password = "s3 cr@t/#%41'"
	s.has(s.run(1, "init", s.Config.URL, "-c", "my/shop.yaml"), "no table to watch")
	s.exec(`create table "a ${b}: #c" (id int primary key, "Order Date" text, password_hash text);
		create table "b.c" (id int primary key); create table bag (n int); create table "true" (id int primary key);
		create table zebra (id int primary key); create table a_migrations (id int primary key)`)
	address, err := url.Parse(s.Config.URL)
	must(s.t, err)
	address.User = url.UserPassword(s.Config.Name, password)
	if s.isPostgres() {
		s.exec("create role " + s.Config.Name + ` superuser login password 's3 cr@t/#%41'''; create unlogged table a_cache (id int primary key)`)
	} else {
		s.exec("create user " + s.Config.Name + ` identified by 's3 cr@t/#%41'''; grant all on *.* to ` + s.Config.Name)
	}

	s.has(s.run(0, "init", address.String(), "-c", "my/shop.yaml"), "export DB_PASSWORD=", "ecad setup -c my/shop.yaml", "!s3")
	written := s.read("my/shop.yaml")
	s.has(written, "# - bag", "# - zebra", "# - a_migrations", "! - a_cache  #", "${DB_PASSWORD}@", "!s3")
	s.has(s.run(2, "init", address.String(), "-c", "my/shop.yaml"), "never overwrites")
	bare := *address
	bare.User = url.User(s.Config.Name)
	if !s.isPostgres() { // the Postgres of the tests asks for no password
		s.has(s.run(1, "init", bare.String(), "-c", "bare.yaml"), "export DB_PASSWORD=", "!source.url")
	}
	s.Env = []string{"DB_PASSWORD=" + password}
	s.has(s.run(0, "init", bare.String(), "-c", "bare.yaml"), "!export")
	s.has(s.read("bare.yaml"), s.Config.Name+":${DB_PASSWORD}@", "!s3")
	uncommented := regexp.MustCompile(`(?m)^( *)# (- |(when|op|data|data_dir|listen|hook|events): )`).ReplaceAllString(written, "$1$2")
	must(s.t, os.WriteFile(s.Path("all.yaml"), []byte(uncommented), 0o600))
	s.Env = append(s.Env, "HOOK_SECRET=whsec_c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0")
	s.run(0, "check", "--offline", "-c", "all.yaml")

	must(s.t, os.WriteFile(s.Path("my/shop.yaml"), []byte(written+"listen: off\n"), 0o600))
	s.run(0, "setup", "-c", "my/shop.yaml")
	s.exec(`insert into "a ${b}: #c" values (1, 'today', 'hunter2'); insert into "b.c" values (2); insert into "true" values (3); insert into zebra values (4)`)
	s.has(s.run(0, "run", "--until-caught-up", "-c", "my/shop.yaml"),
		`"new":{"id":1,"Order Date":"today"}`, `"table":"b.c"`, `"table":"true"`, "!zebra", "!hunter2")

	s.has(s.run(2, "init", address.String(), "-c", "other.yaml", "--table", "zebr"), `did you mean "zebra"`)
	s.has(s.run(0, "init", address.String(), "-c", "other.yaml", "--table", "bag", "--json"), `"tables":["bag"],"export":[]`)
	if s.isPostgres() {
		s.has(s.read("other.yaml"), "name: ecad_2")
	}
}
