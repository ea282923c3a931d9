# The config that docker-compose.yml mounts, unless BEACON_FOLDER names a folder of your own.
database-url: ${DATABASE_URL}
broker-url: ${REDIS_URL}
encryption-keys: ["${BEACON_KEY}", "${BEACON_OLD_KEY:-}"]
api-tokens: ["${BEACON_API_TOKEN}"]
admin-token: ${BEACON_ADMIN_TOKEN}
public-url: ${BEACON_PUBLIC_URL:-}

# The console provider prints each message in the worker's log, and sends nothing: see docs/providers.md.
providers:
  sms:
    primary: {name: console}
    # primary: {name: twilio, account-sid: "${TWILIO_ACCOUNT_SID}", auth-token: "${TWILIO_AUTH_TOKEN}", from-number: +14155550100}
