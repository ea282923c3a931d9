email:
  subject: "${item}: ${attribute} is now ${value}"
  text: "The ${attribute} of ${item} is now ${value}."
sms:
  text: "${item}: ${attribute} is now ${value}."
push:
  title: "${item}"
  text: "The ${attribute} is now ${value}."
