# curl localhost:9000 -H 'username: k' -d 1
# curl localhost:9000 -H 'username: k' -d 3
# curl localhost:9001/state/k localhost:9002/state/k
streams:
  send: http-ingest --port=9000 > :amounts
  as-stream: :amounts > aggregate --expression=#sum(payload) --admin-port=9001
  as-table: :amounts > table --admin-port=9002
