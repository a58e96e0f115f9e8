# curl localhost:9002 -H 'username: Glenn' -d americas
# curl localhost:9003 -H 'username: Glenn' -d 9
streams:
  regions: http-ingest --server.port=9002 > :userRegions
  clicks: http-ingest --server.port=9003 --function-definition=toLong --output-format=long > :userClicks
  totals: >-
    :userClicks > join --table=userRegions --type=left --input-format=long
    --expression="{region: #other ?: 'UNKNOWN', clicks: payload}"
    | aggregate --by=payload.region --expression=#sum(payload.clicks)
    | log --expression="#key + ' : ' + payload"
functions:
  toLong: transform --expression=T(Long).parseLong(payload)
