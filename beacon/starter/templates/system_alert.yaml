push:
  title: "System alert"
  text: "${message}"
email:
  subject: "System alert"
  text: "${message}"
sms:
  text: "${message}"
