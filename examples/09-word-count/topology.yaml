# curl localhost:9000 -d 'To be, or not to be'
# curl localhost:9001/state/be
streams:
  words: >-
    http --port=9000 | splitter --expression="payload.toLowerCase().split('\W+').?[#this != '']"
    | aggregate --by=payload --expression=#count() --admin-port=9001
    | log --expression="#key + ' : ' + payload"
