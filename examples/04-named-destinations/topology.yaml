# curl localhost:9004 -d '{"user": "glenn", "action": "click"}'
# The rows go to leat.db, unless LEAT_URL names a database.
streams:
  collect: http --port=9004 | filter --expression="payload.action == 'click'" > :user-click-events
  store: >-
    :user-click-events > transform --expression="{name: payload.user.toUpperCase()}"
    | jdbc --table-name=clicks --columns=name --initialize=true
