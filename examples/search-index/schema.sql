create table films (
  id bigint primary key,
  title text not null
);

create table actors (
  id bigint primary key,
  name text not null
);

create table film_actors (
  film_id bigint references films on delete cascade,
  actor_id bigint references actors on delete cascade,
  primary key (film_id, actor_id)
);
