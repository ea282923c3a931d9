push:
  title: "Security alert"
  text: "${message}"
email:
  subject: "Security alert"
  text: "${message}"
sms:
  text: "${message}"
