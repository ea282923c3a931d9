sms:
  text: "Your code is ${code}."
push:
  title: "Your code"
  text: "Your code is ${code}."
email:
  subject: "Your code"
  text: "Your code is ${code}."
