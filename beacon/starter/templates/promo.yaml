push:
  title: "${title}"
  text: "${message}"
email:
  subject: "${title}"
  text: "${message}"
