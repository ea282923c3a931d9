database-url: ${DATABASE_URL}
broker-url: ${REDIS_URL}
encryption-keys: ["${BEACON_KEY}"]
app: shop:create_app        # the resolver runs inside this app's context
resolver: shop:Preferences
providers:                  # console prints each message on the worker's terminal
  email:
    primary: {name: console}
  sms:
    primary: {name: console}
types:
  ORDER_CONFIRMATION: {channels: [email, sms]}
  PARCEL_WAITING: {channels: [inbox, email, sms], escalate: {after: 1h}}
  PRICE_DROP: {priority: low, channels: [email], digest: {window: 15m}}
