# leat test -f topology.yaml --input input.jsonl
# leat graph -f topology.yaml --input input.jsonl
streams:
  purchases: >-
    :purchase-made > filter --expression="payload.amount >= 100"
    | transform --expression="{'user-id': #jsonPath(payload, '$.user-id'), amount: payload.amount}"
    > :large-transaction-made
  donations: >-
    :humble-donation-made > filter --expression="#jsonPath(payload, '$.donation-amount-cents') >= 10000"
    | transform --expression="{'user-id': #jsonPath(payload, '$.user-id'),
    amount: #jsonPath(payload, '$.donation-amount-cents') / 100}"
    > :large-transaction-made
