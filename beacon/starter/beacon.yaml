# ${NAME} and ${NAME:-default} come from the environment. Paths are relative to this file.
database-url: ${DATABASE_URL}   # your application's own database
broker-url: ${REDIS_URL}        # or amqp://…; leave it out, and `beacon worker` needs only PostgreSQL
encryption-keys: ["${BEACON_KEY}"]
resolver: beacon_users:Preferences
templates: templates
# app: myapp:create_app         # run the resolver inside this Flask app's context
# public-url: https://app.example.com

# The console provider prints messages on the worker's terminal, and sends nothing.
providers:
  sms:
    primary: {name: console}
    # primary: {name: twilio, account-sid: "${TWILIO_ACCOUNT_SID}", auth-token: "${TWILIO_AUTH_TOKEN}", from-number: +14155550100}
  email:
    primary: {name: console}
    # primary: {name: sendgrid, api-key: "${SENDGRID_API_KEY}", from-email: noreply@example.com}
  push:
    primary: {name: console}
    # primary: {name: firebase, service-account-json: firebase.json}
