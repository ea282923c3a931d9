# ${NAME} and ${NAME:-default} come from the environment. Paths are relative to this file.
database-url: ${DATABASE_URL}   # your application's own database
broker-url: ${REDIS_URL}        # or amqp://…. Without this line, `beacon worker` needs only PostgreSQL
encryption-keys: ["${BEACON_KEY}"]
resolver: beacon_users:Preferences
templates: templates
# app: myapp:app                # needed if the resolver uses Flask-SQLAlchemy: your app or its factory. Or `django`
# public-url: https://app.example.com   # for receipts and unsubscribe links

# Types of your own. Each needs a template, here templates/welcome.yaml.
# types:
#   WELCOME: {channels: [email], requires: [name]}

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
