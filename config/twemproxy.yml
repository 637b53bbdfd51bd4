# Spreads one tenant's keys over three moonshard nodes. See docs/deployment.md.
#
#   nutcracker --conf-file config/twemproxy.yml --stats-addr 127.0.0.1
#
# Without --stats-addr, twemproxy shows its figures on every interface.
moonshard:
  listen: 127.0.0.1:22121
  redis: true
  # Clients give this password, and twemproxy gives it to the nodes. It has no user name, so the ports below
  # are the tenant's own, or the tenant is `default`.
  redis_auth: change-me
  hash: fnv1a_64
  # A script's keys must be on one node: give them one {tag}.
  hash_tag: "{}"
  distribution: ketama
  # Ejecting a node would send its keys to nodes that do not have them.
  auto_eject_hosts: false
  timeout: 10000
  # Keys follow the names, so an address may change without moving any.
  servers:
    - 127.0.0.1:7001:1 node1
    - 127.0.0.1:7002:1 node2
    - 127.0.0.1:7003:1 node3
