# curl localhost:9005 -d '{"id": 1, "amount": 120}'
# The last stream needs MongoDB, at MONGODB_URL.
streams:
  mainstream: >-
    http --port=9005 | filter --expression="payload.amount >= 100"
    | transform --expression="{id: payload.id, cents: payload.amount * 100}"
    | jdbc --table-name=large --columns=* --initialize=true
  unfiltered-http-events: :mainstream.http > jdbc --table-name=everything --columns=* --initialize=true
  filtered-http-events: :mainstream.filter > mongodb --uri=${MONGODB_URL} --database=leat --collection=large
