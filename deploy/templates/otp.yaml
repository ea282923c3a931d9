sms:
  text: "Your code is ${code}."
