email:
  subject: "Your receipt"
  text: "We received ${amount} ${currency}. Thank you."
push:
  title: "Your receipt"
  text: "We received ${amount} ${currency}. Thank you."
