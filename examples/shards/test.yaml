tables:
  devices: id bigint primary key, online boolean

steps:
  - insert: {devices: [{id: 1, online: false}, {id: 2, online: false}]}
  - wait: 14s
  - update: {devices: {id: 2, online: true}}
  - wait: 1s
    expect: {rule: device-offline, key: 1, data: {device: 1}}
  - wait: 1d
